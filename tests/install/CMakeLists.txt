if(FOREBAY_SANITIZE) # a user's program would need the sanitizer too
    return()
endif()

# Never built: it puts the user's programs in the compilation database, for the linter.
add_library(consumer_sources OBJECT EXCLUDE_FROM_ALL consumer/consumer.c)
target_link_libraries(consumer_sources PRIVATE forebay)
if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
    target_sources(consumer_sources PRIVATE consumer/consumer.cpp)
endif()

function(script_test name script)
    add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300
                         ENVIRONMENT "FOREBAY_DRIVER=sim;FOREBAY_CONF=;CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endfunction()

foreach(case installed_package_serves_cmake installed_package_serves_pkg_config
        installed_libraries_export_the_header_and_link_no_cuda installed_library_loads_in_ctypes
        installed_command_finds_its_simulator the_example_of_the_c_tour_runs)
    script_test(${case} installed.sh ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR} ${case})
endforeach()

set(cuda12 ${PROJECT_SOURCE_DIR}/.deps/cuda12/nvidia/cuda_runtime/include)
if(EXISTS ${cuda12}/cuda.h)
    script_test(builds_with_cuda_12_headers_and_no_jemalloc variant.sh "libc's malloc"
                -DFOREBAY_CUDA_INCLUDE=${cuda12} -DFOREBAY_PROCESS_JEMALLOC=OFF)
else()
    message(STATUS "Left out: the build against CUDA 12's headers, which ci/deps fetches")
endif()
if(FOREBAY_TEST_JEMALLOC)
    script_test(builds_with_a_prefixed_jemalloc variant.sh "jemalloc (built in)"
                -DFOREBAY_CUDA_INCLUDE=${FOREBAY_CUDA_INCLUDE} -DFOREBAY_JEMALLOC_LIBRARY=${FOREBAY_TEST_JEMALLOC})
endif()
