# Finds cuda.h and cudaTypedefs.h, which is all of CUDA that the libraries and the command need to build.
# They come from a Toolkit, or from NVIDIA's runtime wheel, which ci/deps unpacks into .deps/cuda.

find_program(FOREBAY_NVCC nvcc)
mark_as_advanced(FOREBAY_NVCC)
set(roots ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
if(FOREBAY_NVCC)
    file(REAL_PATH ${FOREBAY_NVCC} nvcc)
    get_filename_component(toolkit ${nvcc}/../.. ABSOLUTE)
    list(APPEND roots ${toolkit})
endif()
find_path(FOREBAY_CUDA_INCLUDE cudaTypedefs.h
          HINTS ${roots}
          PATHS /usr/local/cuda /opt/cuda ${PROJECT_SOURCE_DIR}/.deps/cuda/nvidia/cu13
          PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include
          DOC "The folder that holds cuda.h and cudaTypedefs.h")

if(EXISTS ${FOREBAY_CUDA_INCLUDE}/cuda.h)
    file(STRINGS ${FOREBAY_CUDA_INCLUDE}/cuda.h version REGEX "^#define CUDA_VERSION ")
    string(REGEX MATCH "[0-9]+" FOREBAY_CUDA_VERSION "${version}")
endif()
if(NOT FOREBAY_CUDA_VERSION GREATER_EQUAL 12000)
    message(FATAL_ERROR "forebay needs the headers of CUDA 12 or later (looked at: ${FOREBAY_CUDA_INCLUDE}). Run\n"
            "  python3 -m pip install --no-deps --target ${PROJECT_SOURCE_DIR}/.deps/cuda "
            "nvidia-cuda-runtime nvidia-cuda-crt\n"
            "or install the CUDA Toolkit, or pass -DFOREBAY_CUDA_INCLUDE=<the folder of cuda.h>.")
endif()
message(STATUS "CUDA headers: ${FOREBAY_CUDA_INCLUDE} (${FOREBAY_CUDA_VERSION})")
if(NOT EXISTS ${FOREBAY_CUDA_INCLUDE}/nvtx3/nvToolsExtMem.h)
    message(STATUS "Annotations for compute-sanitizer are left out: there is no nvtx3/nvToolsExtMem.h")
endif()
