# The command again, on a pool that skips its waits. Its clock.c keeps the library's out of the link.
add_executable(forebay_skip_wait ${PROJECT_SOURCE_DIR}/src/order/clock.c)
target_compile_definitions(forebay_skip_wait PRIVATE FOREBAY_TEST_SKIP_WAIT)
target_link_libraries(forebay_skip_wait PRIVATE forebay_cli_objects forebay_core)
add_dependencies(forebay_skip_wait forebay_cli)

function(command_test name case driver)
    add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/command.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
             ${case})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "FOREBAY_DRIVER=${driver};FOREBAY_CONF=" TIMEOUT 120)
endfunction()

foreach(case usage_errors_exit_with_2 every_command_answers_help the_options_page_is_the_table
        demo_uses_the_simulator_without_a_gpu demo_reports_a_refusal doctor_explains_each_absence)
    command_test(${case} ${case} sim)
endforeach()
foreach(case demo_finds_every_byte_right demo_fails_on_a_pool_that_skips_waits doctor_tries_a_pool)
    command_test(${case} ${case} sim)
    command_test(${case}_gpu ${case} cuda)
    set_tests_properties(${case}_gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)
endforeach()
