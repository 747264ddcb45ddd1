add_executable(forebay_soak main.c steps.c)
target_link_libraries(forebay_soak PRIVATE forebay_test_rig)

# The records grow for the first few seconds, which must all fall in the first half.
add_test(NAME soak COMMAND forebay_soak --seconds 8 --threads 12)
add_test(NAME soak_with_overflow COMMAND forebay_soak --seconds 6 --threads 12 --overflow)
set_tests_properties(soak soak_with_overflow PROPERTIES ENVIRONMENT FOREBAY_DRIVER=sim TIMEOUT 300)
