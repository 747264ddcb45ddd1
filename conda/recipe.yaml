# rattler-build build --recipe conda --channel conda-forge
context:
  version: "0.2.0"

package:
  name: forebay
  version: ${{ version }}

source:
  path: ..

build:
  number: 0
  skip: not linux
  script: python -m pip install . --no-deps --no-build-isolation --config-settings cmake.define.CUDAToolkit_ROOT="$PREFIX/targets/${{ "x86_64" if x86_64 else "sbsa" }}-linux"

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake >=3.22
    - ninja
  host:
    - python
    - pip
    - scikit-build-core >=0.10
    - cuda-cudart-dev_${{ target_platform }} >=12 # for cuda.h alone
  run:
    - python
  ignore_run_exports:
    by_name: [cuda-cudart, cuda-version]

tests:
  - script:
      env:
        FOREBAY_DRIVER: sim
      content:
        - forebay doctor
        - python -c "import forebay; assert forebay.__version__ == '${{ version }}'; forebay.Pool().alloc(1).free()"

about:
  summary: A CUDA memory pool that understands per-thread default streams
