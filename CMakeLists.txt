cmake_minimum_required(VERSION 3.22)
project(forebay VERSION 0.1.0 LANGUAGES C)

option(FOREBAY_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FOREBAY_BENCHMARKS "Build the benchmarks" OFF)
option(FOREBAY_EXAMPLES "Build the examples" OFF)
set(FOREBAY_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow>")
if(FOREBAY_SANITIZE)
    add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${FOREBAY_SANITIZE};-fno-sanitize-recover=all>")
    add_link_options(-fsanitize=${FOREBAY_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_path(FOREBAY_CUDA_INCLUDE cudaTypedefs.h HINTS /usr/local/cuda/include REQUIRED)

# What code inside the project compiles with.
add_library(forebay_internal INTERFACE)
target_include_directories(forebay_internal INTERFACE include src)
target_include_directories(forebay_internal SYSTEM INTERFACE ${FOREBAY_CUDA_INCLUDE})
target_compile_definitions(forebay_internal INTERFACE _GNU_SOURCE)
target_link_libraries(forebay_internal INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)

file(GLOB sources CONFIGURE_DEPENDS src/base/*.c src/driver/*.c src/heap/*.c src/backing/*.c src/order/*.c
     src/trace/*.c src/pool/*.c)
add_library(forebay_objects OBJECT ${sources})
target_link_libraries(forebay_objects PUBLIC forebay_internal)

# The library with its inner names in reach, for the command, the preload library and tests.
add_library(forebay_core STATIC $<TARGET_OBJECTS:forebay_objects>)
target_link_libraries(forebay_core PUBLIC forebay_internal)

add_library(forebay SHARED $<TARGET_OBJECTS:forebay_objects>)
add_library(forebay::forebay ALIAS forebay)
target_include_directories(forebay PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(forebay PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)

enable_testing()
foreach(part src/sim src/preload src/cli tests)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
        add_subdirectory(${part})
    endif()
endforeach()
