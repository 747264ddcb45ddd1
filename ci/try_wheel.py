"""Installs a wheel in a new environment and uses it: try_wheel.py WHEEL FOLDER SYSROOT OLD_LIBGCC_FOLDER"""

import os
import subprocess
import sys
import venv
from pathlib import Path

USE = """
import importlib.metadata, pathlib, sys, forebay
package = pathlib.Path(forebay.__file__).parent
assert package.is_relative_to(sys.prefix)
for name in ("py.typed", "_rmm_native.pyx", "_torch_native/allocator.cpp", "include/forebay/rmm.hpp",
             "lib/libforebay_torch.so", "lib/libforebay_python_options.so"):
    assert (package / name).exists(), name
assert importlib.metadata.version("forebay") == forebay.__version__
assert [installed.name for installed in importlib.metadata.distributions()] == ["forebay"]
with forebay.Pool() as pool, pool.alloc(2) as buffer:
    buffer.copy_from_host(b"ok")
    assert buffer.copy_to_host() == b"ok"
(prefix,) = importlib.metadata.entry_points(group="cmake.prefix")
print(*prefix.load().__path__)
"""


def run(*command: object, **variables: str) -> str:
    environment = (
        os.environ | {"FOREBAY_DRIVER": "sim", "FOREBAY_CONF": "", "FOREBAY_SIM_STRICT": "1"} | variables
    )
    words = [str(word) for word in command]
    return subprocess.run(
        words, env=environment, cwd="/", check=True, stdout=subprocess.PIPE, text=True, timeout=120
    ).stdout


def require(part: str, output: str) -> None:
    if part not in output:
        sys.exit(f"expected {part!r} in:\n{output}")


def main(wheel: Path, folder: Path, sysroot: Path, old_libgcc: Path) -> None:
    venv.create(folder, symlinks=True)
    programs = folder / "bin"
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", "--no-index", wheel)
    package = Path(run(programs / "python", "-c", USE).strip())
    require("simulated", run(programs / "forebay", "doctor"))
    require(
        str(package / "lib/libforebay_preload.so"),
        run(programs / "forebay", "run", "--", "cat", "/proc/self/maps"),
    )

    consumer = Path(__file__).resolve().parents[1] / "tests/install/consumer"
    run("cmake", "-S", consumer, "-B", folder / "consumer", f"-DCMAKE_PREFIX_PATH={package}")
    run("cmake", "--build", folder / "consumer")
    for program in ("c_forebay", "cxx_forebay"):
        require("read back 42", run(folder / "consumer" / program))

    # The old glibc's own loader runs the command, without the preload library and then with it.
    (loader,) = sysroot.glob("lib64/ld-2.28.so")
    old = [loader, "--library-path", f"{sysroot}/lib64:{old_libgcc}:{package}/lib", package / "bin/forebay"]
    require("works", run(*old, "doctor"))
    require("works", run(*old, "doctor", LD_PRELOAD="libforebay_preload.so"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
