# Enables C++ and CUDA, as far as this machine has them, for the folder that includes this file. nvcc is slow
# and the sanitizers cannot see into its code, so it is used only with FOREBAY_EXAMPLES and without them.

include(CheckLanguage)
check_language(CXX)
set(with_nvcc OFF)
if(CMAKE_CXX_COMPILER)
    set(CMAKE_CXX_EXTENSIONS OFF)
    enable_language(CXX)
    find_package(CUDAToolkit QUIET)
    find_package(RMMWheel QUIET)
    if(FOREBAY_EXAMPLES AND NOT FOREBAY_SANITIZE AND EXISTS "${CUDAToolkit_NVCC_EXECUTABLE}")
        set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
        enable_language(CUDA)
        set(with_nvcc ON)
    endif()
endif()
