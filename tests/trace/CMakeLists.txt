forebay_test(trace SOURCES reader.c writer.c)

function(replay_test name case driver)
    add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/replay.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
             ${case})
    set_tests_properties(${name} PROPERTIES TIMEOUT 120
                         ENVIRONMENT "FOREBAY_DRIVER=${driver};FOREBAY_SIM_STRICT=1;FOREBAY_CONF=")
endfunction()

foreach(case a_log_of_release_0_1_still_plays a_log_of_format_2_still_plays
        no_limit_is_found_for_a_log_larger_than_the_device
        a_log_may_come_through_a_pipe a_bad_file_or_flag_exits_with_2 nothing_overwrites_the_log
        progress_shows_only_on_a_terminal repeats_free_what_a_run_left_live
        overflow_is_shown_from_the_log_and_from_the_replay a_run_of_the_search_equals_a_run_in_a_fresh_process
        rows_among_a_programs_messages_are_played_and_the_rest_counted)
    replay_test(replay_${case} ${case} sim)
endforeach()
foreach(case the_result_is_exact_and_a_refusal_exits_with_1 the_limit_found_is_the_smallest_that_runs
        each_row_is_played_on_its_own_thread_and_stream thousands_of_short_threads_and_streams_are_played)
    replay_test(replay_${case} ${case} sim)
    replay_test(replay_${case}_gpu ${case} cuda)
    set_tests_properties(replay_${case}_gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
endforeach()

# fuzz.sh builds these with clang. Here they only get the project's warnings and linters.
add_library(forebay_fuzz_targets OBJECT fuzz_log.c fuzz_options.c)
target_link_libraries(forebay_fuzz_targets PRIVATE forebay_internal)

if(NOT FOREBAY_SANITIZE)
    foreach(parser log options)
        add_test(NAME fuzz_${parser}_parser COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/fuzz.sh ${parser} -seed=1
                 -runs=10000 -max_len=1024 -verbosity=0)
        set_tests_properties(fuzz_${parser}_parser PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 180)
    endforeach()
    find_package(Python 3.10 QUIET COMPONENTS Interpreter)
    if(Python_FOUND)
        add_test(NAME report_page COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/page.py
                 $<TARGET_FILE:forebay_cli>)
        set_tests_properties(report_page PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300 ENVIRONMENT FOREBAY_CONF=)
    else()
        message(STATUS "The tests of the report's page are left out: they need Python 3.10")
    endif()
endif()
