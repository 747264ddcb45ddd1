add_executable(forebay_soak main.c steps.c)
target_link_libraries(forebay_soak PRIVATE forebay_test_rig)

add_test(NAME soak COMMAND forebay_soak --seconds 2 --threads 12)
set_tests_properties(soak PROPERTIES ENVIRONMENT FOREBAY_DRIVER=sim TIMEOUT 300)
