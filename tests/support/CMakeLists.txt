# forebay_test(name SOURCES file... [LIBRARIES target...] [GPU | SIM_ONLY] [BOTH_STREAM_MODES] [TIMEOUT s])
#
# Builds bin/test_<name> from the harness, the sources and forebay_core, and registers <name>, which runs on
# the simulated driver. GPU adds <name>_gpu, labelled gpu; SIM_ONLY, the default, does not.
# BOTH_STREAM_MODES does it all again as <name>_ptds, compiled for per-thread default streams.

add_library(forebay_test_support STATIC runner.c case.c leftovers.c checks.c device.c captures.c threads.c
            sim_controls.c files.c green.c)
target_include_directories(forebay_test_support PUBLIC .)
target_link_libraries(forebay_test_support PUBLIC forebay_core)
if(TARGET forebay_sim)
    add_dependencies(forebay_test_support forebay_sim)
endif()
set_source_files_properties(sim_controls.c PROPERTIES COMPILE_DEFINITIONS
                            "SIM_LIBRARY=\"${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libforebay_sim.so\"")

add_library(forebay_test_looks STATIC looks.c)
target_link_libraries(forebay_test_looks PUBLIC forebay_test_support)
target_link_options(forebay_test_looks INTERFACE LINKER:--wrap=stamp_is_done,--wrap=stamp_is_recorded)

function(forebay_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "GPU;SIM_ONLY;BOTH_STREAM_MODES" "TIMEOUT" "SOURCES;LIBRARIES")
    if(arg_UNPARSED_ARGUMENTS OR (arg_GPU AND arg_SIM_ONLY))
        message(FATAL_ERROR "forebay_test(${name}): unknown or conflicting arguments ${arg_UNPARSED_ARGUMENTS}")
    endif()
    if(NOT arg_TIMEOUT)
        set(arg_TIMEOUT 600)
    endif()
    set(tests ${name})
    if(arg_BOTH_STREAM_MODES)
        list(APPEND tests ${name}_ptds)
    endif()
    foreach(test ${tests})
        add_executable(test_${test} ${arg_SOURCES})
        target_link_libraries(test_${test} PRIVATE ${arg_LIBRARIES} forebay_test_support)
        add_test(NAME ${test} COMMAND test_${test})
        set_tests_properties(${test} PROPERTIES ENVIRONMENT FOREBAY_DRIVER=sim TIMEOUT ${arg_TIMEOUT})
        if(arg_GPU)
            add_test(NAME ${test}_gpu COMMAND test_${test})
            set_tests_properties(${test}_gpu PROPERTIES ENVIRONMENT FOREBAY_DRIVER=cuda LABELS gpu
                                 SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu TIMEOUT ${arg_TIMEOUT})
        endif()
    endforeach()
    if(arg_BOTH_STREAM_MODES)
        target_compile_definitions(test_${name}_ptds PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)
    endif()
endfunction()
