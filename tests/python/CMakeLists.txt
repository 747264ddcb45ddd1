# The Python package's tests. They import it from <build>/python, where links to its sources lie beside links
# to this build's libraries, as in an installed copy. A test whose library is missing reports as skipped.

option(FOREBAY_PYTHON_REQUIRE_ALL "Fail Python tests that lack a package, and build and test the wheel" OFF)
set(FOREBAY_PYTHON_DEPS ${PROJECT_SOURCE_DIR}/.deps/python CACHE PATH "Packages for the Python tests")

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
    message(STATUS "The Python package is left out: its PyTorch hook needs a C++ compiler")
    return()
endif()
enable_language(CXX)
file(GLOB torch_sources ${PROJECT_SOURCE_DIR}/python/native/torch*.cpp)
forebay_test(torch_hook SOURCES torch_hook.cpp ${torch_sources} GPU)
target_include_directories(test_torch_hook PRIVATE ${PROJECT_SOURCE_DIR}/python/forebay)

find_package(Python 3.10 QUIET COMPONENTS Interpreter)
if(FOREBAY_SANITIZE OR NOT Python_FOUND)
    message(STATUS "The Python tests are left out: they need Python 3.10 and a build without sanitizers")
    return()
endif()

add_subdirectory(${PROJECT_SOURCE_DIR}/python/native native)
add_dependencies(forebay_python forebay_torch forebay_test_support) # which brings the simulator
set(package ${PROJECT_BINARY_DIR}/python/forebay)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/forebay/*.* ${PROJECT_SOURCE_DIR}/python/forebay/*_native)
foreach(file ${files} ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/lib ${PROJECT_BINARY_DIR}/bin)
    get_filename_component(name ${file} NAME)
    file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python:${FOREBAY_PYTHON_DEPS}
    XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
    PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=${CMAKE_CURRENT_BINARY_DIR}/bytecode)
# The tests of the hooks on the simulator have their own CuPy, Numba and part of cuDF. Those on a GPU use the
# copies that are installed.
set(deps ${FOREBAY_PYTHON_DEPS})
set(hooks_environment PYTHONPATH=${PROJECT_BINARY_DIR}/python:${deps}-hooks:${deps}
    CUDF_WITHOUT_KERNELS=${deps}-cudf)
execute_process(COMMAND ${CMAKE_COMMAND} -E env ${environment} ${Python_EXECUTABLE} -c "import pytest"
                RESULT_VARIABLE lacks_pytest OUTPUT_QUIET ERROR_QUIET)
if(lacks_pytest AND NOT FOREBAY_PYTHON_REQUIRE_ALL)
    message(STATUS "The Python tests are left out: ${Python_EXECUTABLE} has no pytest")
    return()
endif()

# python_test(name sim|cuda argument... [OPTIONAL] [ENVIRONMENT variable=value...])
function(python_test name driver)
    cmake_parse_arguments(PARSE_ARGV 2 arg OPTIONAL "" ENVIRONMENT)
    set(test python_${name})
    if(driver STREQUAL cuda)
        set(test ${test}_gpu)
    elseif(FOREBAY_PYTHON_REQUIRE_ALL AND NOT arg_OPTIONAL)
        list(APPEND arg_UNPARSED_ARGUMENTS --require-all)
    endif()
    add_test(NAME ${test} COMMAND ${Python_EXECUTABLE} -m pytest -q -rs --tb=short ${arg_UNPARSED_ARGUMENTS}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600
                         ENVIRONMENT "${environment};FOREBAY_DRIVER=${driver};${arg_ENVIRONMENT}")
    if(driver STREQUAL cuda)
        set_tests_properties(${test} PROPERTIES LABELS gpu)
    endif()
endfunction()

set(package_tests test_pool.py test_buffer.py test_exports.py test_streams.py test_stats.py test_exit.py
    test_gil.py test_collect.py test_overflow.py test_holders.py)
python_test(package sim ${package_tests} test_abi.py test_install.py test_lives.py)
python_test(prometheus sim test_prometheus.py)
python_test(rmm sim test_rmm.py)
python_test(hooks sim hooks ENVIRONMENT ${hooks_environment})
python_test(cudf_polars sim test_cudf_polars.py OPTIONAL) # it needs libcudf, which ci/deps leaves out
python_test(dask sim test_dask.py)
python_test(docs sim test_docs.py)
if(FOREBAY_PYTHON_REQUIRE_ALL)
    add_test(NAME wheel COMMAND ${PROJECT_SOURCE_DIR}/ci/wheel ${CMAKE_CURRENT_BINARY_DIR}/dist)
    set_tests_properties(wheel PROPERTIES TIMEOUT 600 COST 100)
endif()

# The real PyTorch runs on the simulator over a stand-in for the CUDA runtime, and finds the simulator as libcuda.
set(FOREBAY_TORCH_DEPS ${deps}-torch CACHE PATH "A PyTorch for CUDA 13, for the tests on the simulator")
if(FOREBAY_CUDA_VERSION GREATER_EQUAL 13000 AND EXISTS ${FOREBAY_CUDA_INCLUDE}/crt/host_defines.h)
    add_library(forebay_test_runtime MODULE pytorch/runtime.c)
    target_link_libraries(forebay_test_runtime PRIVATE forebay_internal forebay_sim)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)
    file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libforebay_sim.so
         ${CMAKE_CURRENT_BINARY_DIR}/driver/libcuda.so.1 SYMBOLIC)
    python_test(torch_allocator sim pytorch ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:forebay_test_runtime>
                LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/driver FOREBAY_SIM_DEVICES=2
                PYTHONPATH=${PROJECT_BINARY_DIR}/python:${FOREBAY_TORCH_DEPS}:${deps})
    set_tests_properties(python_torch_allocator PROPERTIES COST 100) # so that it starts first
endif()
if(EXISTS ${FOREBAY_TORCH_DEPS}/torch/include) # so that clang-tidy reads it
    add_library(forebay_torch_native OBJECT EXCLUDE_FROM_ALL
                ${PROJECT_SOURCE_DIR}/python/forebay/_torch_native/allocator.cpp)
    target_include_directories(forebay_torch_native SYSTEM PRIVATE ${FOREBAY_TORCH_DEPS}/torch/include)
    target_link_libraries(forebay_torch_native PRIVATE forebay_internal)
    target_compile_definitions(forebay_torch_native PRIVATE FOREBAY_TORCH=211)
    set_target_properties(forebay_torch_native PROPERTIES CXX_STANDARD 20)
endif()

# A library's allocator belongs to its process, so each library has one.
python_test(package cuda ${package_tests})
foreach(library cupy torch numba rmm cuda_core dask together)
    python_test(${library} cuda gpu/test_${library}_hook.py)
endforeach()
python_test(torch_allocator cuda pytorch)
python_test(torch_programs cuda gpu/test_torch_programs.py)
python_test(cudf cuda gpu/test_cudf.py gpu/test_cudf_programs.py)
python_test(cudf_polars cuda test_cudf_polars.py)
python_test(cupy_ptds cuda gpu/test_cupy_hook.py ENVIRONMENT CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=1)
python_test(numba_ptds cuda gpu/test_numba_hook.py ENVIRONMENT CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1)
foreach(page python cupy pytorch numba cudf cuda-core dask)
    python_test(docs_${page} cuda test_docs.py -k ${page}.md)
endforeach()
