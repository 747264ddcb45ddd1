# One set of tests of CUDA's behaviour, run on the simulator and on a GPU so that the two cannot drift.
forebay_test(driver GPU SOURCES helpers.c streams.c contexts.c captures.c joined.c memory.c checker.c
             controls.c addresses.c past.c)

add_test(NAME driver_in_one_process COMMAND test_driver)
set_tests_properties(driver_in_one_process PROPERTIES ENVIRONMENT "FOREBAY_DRIVER=sim;FOREBAY_TEST_SHARE=1")

add_executable(test_failing helpers.c failing.c)
target_link_libraries(test_failing PRIVATE forebay_test_support)
foreach(share 0 1)
    add_test(NAME harness_fails_bad_cases_${share} COMMAND test_failing)
    set_tests_properties(harness_fails_bad_cases_${share} PROPERTIES TIMEOUT 60
                         ENVIRONMENT "FOREBAY_DRIVER=sim;FOREBAY_TEST_SHARE=${share}" PASS_REGULAR_EXPRESSION
                         "no order after a write.*with 1024 and 0.*unused != NULL.*0 passed, 3 failed")
endforeach()
