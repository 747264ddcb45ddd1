# What pip builds: forebay as `cmake --install` gives it, and the package's own libraries, inside the package.
cmake_minimum_required(VERSION 3.22)
project(forebay_wheel LANGUAGES C CXX)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13 as wheel; print(*wheel.__path__, sep=';')"
                OUTPUT_VARIABLE cuda_wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
# A build without isolation may lack the wheel, and then looks for a Toolkit as any other does.
find_path(FOREBAY_CUDA_INCLUDE cudaTypedefs.h PATHS ${cuda_wheels} PATH_SUFFIXES include NO_DEFAULT_PATH)

set(CMAKE_INSTALL_LIBDIR lib)
add_subdirectory(.. forebay)
add_subdirectory(native)
install(TARGETS forebay_python forebay_python_options forebay_torch LIBRARY DESTINATION lib)
