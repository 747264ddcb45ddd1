forebay_test(options SOURCES options.c)
set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
if(NOT EXISTS ${locales}/tr_TR.ISO-8859-9/LC_NUMERIC)
    file(MAKE_DIRECTORY ${locales})
    execute_process(COMMAND localedef -i tr_TR -f ISO-8859-9 ${locales}/tr_TR.ISO-8859-9 OUTPUT_QUIET ERROR_QUIET)
endif()
if(NOT FOREBAY_SANITIZE) # glibc leaks its copy of LOCPATH
    set_property(TEST options APPEND PROPERTY ENVIRONMENT LOCPATH=${locales})
endif()

forebay_test(contexts SOURCES contexts.c GPU TIMEOUT 120)
# Freed host memory is overwritten, so a driver that read a destroyed context's would be seen to.
set_property(TEST contexts_gpu APPEND PROPERTY ENVIRONMENT MALLOC_PERTURB_=165)

add_library(broken_driver MODULE broken_driver.c)
forebay_test(loading SOURCES loading.c)
add_dependencies(test_loading broken_driver)
target_compile_definitions(test_loading PRIVATE BROKEN_DRIVER="$<TARGET_FILE:broken_driver>"
                           TOOLKIT_STUB="${FOREBAY_CUDA_INCLUDE}/../lib64/stubs/libcuda.so")

forebay_test(host_memory SOURCES host.c)
if(FOREBAY_JEMALLOC_LIBRARY)
    target_compile_definitions(test_host_memory PRIVATE EXPECTED_ALLOCATOR="built in")
else()
    target_compile_definitions(test_host_memory PRIVATE EXPECTED_ALLOCATOR="libc")
endif()

if(FOREBAY_LINKS_JEMALLOC AND NOT FOREBAY_JEMALLOC_LIBRARY)
    forebay_test(host_memory_process_jemalloc SOURCES host.c LIBRARIES forebay_jemalloc)
    target_compile_definitions(test_host_memory_process_jemalloc PRIVATE EXPECTED_ALLOCATOR="the process"
                               HAS_PROCESS_JEMALLOC)
endif()

find_library(FOREBAY_TEST_JEMALLOC jemalloclocal PATHS ${PROJECT_SOURCE_DIR}/.deps/jemalloc/lib)
if(FOREBAY_TEST_JEMALLOC AND NOT FOREBAY_SANITIZE)
    forebay_test(host_memory_prefixed_jemalloc SOURCES host.c ${PROJECT_SOURCE_DIR}/src/base/host.c
                 LIBRARIES ${FOREBAY_TEST_JEMALLOC})
    target_compile_definitions(test_host_memory_prefixed_jemalloc PRIVATE EXPECTED_ALLOCATOR="built in"
                               FOREBAY_JEMALLOC_PREFIX="local")
elseif(NOT FOREBAY_SANITIZE)
    message(STATUS "Left out: the tests of a prefixed jemalloc (conda-forge's jemalloc-local)")
endif()
