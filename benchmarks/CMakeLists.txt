# forebay-bench, and a module for each allocator that it runs. The target forebay_bench needs only Google
# Benchmark. The peers' modules are the target forebay_bench_peers, and the program runs without any of them.

add_executable(forebay_pinning pinning/pinning.c)
set_target_properties(forebay_pinning PROPERTIES OUTPUT_NAME forebay-pinning)
target_link_libraries(forebay_pinning PRIVATE forebay_core)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
    find_package(benchmark QUIET)
endif()
if(NOT TARGET benchmark::benchmark)
    message(STATUS "The benchmarks are left out: they need a C++ compiler and Google Benchmark (libbenchmark-dev)")
    return()
endif()

set(FOREBAY_TORCH_DIR "" CACHE PATH "The folder of a CUDA build of the torch package, for PyTorch's allocator")
set(CMAKE_CXX_EXTENSIONS OFF)
set(module_folder ${PROJECT_BINARY_DIR}/lib/bench) # the program looks in ../lib/bench, from its own folder
set(versions "forebay ${PROJECT_VERSION}, ${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}, ${CMAKE_BUILD_TYPE}")

file(GLOB sources CONFIGURE_DEPENDS harness/*.c harness/*.cpp workloads/*.c report/*.c)
add_executable(forebay_bench ${sources})
set_target_properties(forebay_bench PROPERTIES OUTPUT_NAME forebay-bench)
target_include_directories(forebay_bench PRIVATE .)
target_link_libraries(forebay_bench PRIVATE forebay_jemalloc forebay_core benchmark::benchmark)
if(TARGET forebay_sim)
    add_dependencies(forebay_bench forebay_sim)
endif()
add_custom_target(forebay_bench_peers)

# add_module(SOURCE NEEDED_BY LIBRARY...)
function(add_module source needed_by)
    get_filename_component(name ${source} NAME_WE)
    add_library(bench_${name} MODULE EXCLUDE_FROM_ALL peers/${source})
    set_target_properties(bench_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                                                   LIBRARY_OUTPUT_DIRECTORY ${module_folder} BUILD_RPATH_USE_ORIGIN ON)
    target_include_directories(bench_${name} PRIVATE . ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(bench_${name} PRIVATE ${ARGN})
    add_dependencies(${needed_by} bench_${name})
endfunction()

add_module(forebay.c forebay_bench forebay)
add_module(forebay_labelled.c forebay_bench forebay)
add_module(ideal.c forebay_bench forebay_internal)
add_module(floor.c forebay_bench forebay_internal)
if(FOREBAY_LINKS_JEMALLOC)
    add_module(jemalloc.c forebay_bench)
    string(APPEND versions ", jemalloc as every process's malloc")
endif()

find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
    string(APPEND versions ", CUDA Toolkit ${CUDAToolkit_VERSION}")
    add_module(cuda_malloc.c forebay_bench_peers CUDA::cudart_static)
    add_module(cuda_async.c forebay_bench_peers CUDA::cudart_static)
    add_module(cub.cpp forebay_bench_peers CUDA::cudart_static)
    # From CUDA 13 on, CUB has a folder of its own.
    list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit_include)
    target_include_directories(bench_cub SYSTEM PRIVATE ${toolkit_include}/cccl)

    find_package(RMMWheel QUIET)
    if(TARGET RMMWheel::rmm)
        string(APPEND versions ", RMM ${RMMWheel_rmm_VERSION}")
        add_module(rmm.cpp forebay_bench_peers RMMWheel::rmm)
    endif()

    if(EXISTS ${FOREBAY_TORCH_DIR}/lib/libc10_cuda.so)
        file(STRINGS ${FOREBAY_TORCH_DIR}/version.py torch_version REGEX "^__version__")
        string(REGEX MATCH "[0-9][0-9a-z.+]*" torch_version "${torch_version}")
        string(APPEND versions ", PyTorch ${torch_version}")
        add_module(torch.cpp forebay_bench_peers ${FOREBAY_TORCH_DIR}/lib/libc10_cuda.so
                   ${FOREBAY_TORCH_DIR}/lib/libc10.so)
        target_include_directories(bench_torch SYSTEM PRIVATE ${FOREBAY_TORCH_DIR}/include ${toolkit_include})
        target_compile_features(bench_torch PRIVATE cxx_std_20)
    endif()
else()
    message(STATUS "The benchmarks' peers are left out: they need the CUDA Toolkit")
endif()

set_property(SOURCE report/table.c PROPERTY COMPILE_DEFINITIONS "BENCH_VERSIONS=\"${versions}\"")

if(FOREBAY_TESTS)
    add_test(NAME benchmarks.run_on_the_simulated_driver
             COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/smoke_test $<TARGET_FILE:forebay_bench>)
    set_tests_properties(benchmarks.run_on_the_simulated_driver PROPERTIES TIMEOUT 120)
endif()
