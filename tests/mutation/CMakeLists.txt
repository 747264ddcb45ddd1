# Tests that notice a missing lock, wait or stamp where the others do not. ci/mutate shows which.
forebay_test(mutation SOURCES carried_stamps.c clocks.c crowd.c double_free.c drains.c exclusion.c foreign_frees.c
             graphs.c held_locks.c intruder.c late_calls.c lock_order.c observed_frees.c pauses.c progress.c
             publication.c retirement.c sudden_captures.c
             LIBRARIES forebay_test_rig forebay_test_looks)
target_link_options(test_mutation PRIVATE LINKER:--wrap=pthread_mutex_unlock,--wrap=__tsan_atomic8_store,--wrap=host_reserve
                    LINKER:--wrap=owners_set,--wrap=heap_make_room,--wrap=heap_clear,--wrap=lanes_drain)
# These cases run on one thread, where ThreadSanitizer would take minutes and could find nothing.
if(NOT FOREBAY_SANITIZE MATCHES thread)
    target_sources(test_mutation PRIVATE passing_stamps.c)
endif()

# The model has no code of the pool in it, so a sanitizer's build would only check it again.
if(NOT FOREBAY_SANITIZE)
    add_test(NAME model COMMAND ${PROJECT_SOURCE_DIR}/model/check)
    set_tests_properties(model PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endif()

# Only ci/mutate links it.
add_library(forebay_mutant_switch_compiles OBJECT switch.c)
target_link_libraries(forebay_mutant_switch_compiles PRIVATE forebay_internal)
