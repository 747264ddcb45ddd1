# What the tests of the pool, its memory, graphs and faults share.
add_library(forebay_test_rig STATIC rig.c)
target_include_directories(forebay_test_rig PUBLIC .)
target_link_libraries(forebay_test_rig PUBLIC forebay_test_support)
if(FOREBAY_SANITIZE)
    target_compile_definitions(forebay_test_rig PRIVATE FOREBAY_TEST_SANITIZED)
endif()

set(order_sources rounds.c order_threads.c order_streams.c)
forebay_test(order SOURCES ${order_sources} LIBRARIES forebay_test_rig GPU)

if(NOT FOREBAY_SANITIZE)
    add_test(NAME order_cuda_12_2 COMMAND test_order)
    set_tests_properties(order_cuda_12_2 PROPERTIES TIMEOUT 600
                         ENVIRONMENT "FOREBAY_DRIVER=sim;FOREBAY_SIM_DRIVER_VERSION=12020")

    # The same cases against a pool that skips its waits. Each passes only if it catches that pool.
    forebay_test(order_catches_skipped_waits SOURCES ${order_sources} ${PROJECT_SOURCE_DIR}/src/order/clock.c
                 LIBRARIES forebay_test_rig)
    target_compile_definitions(test_order_catches_skipped_waits PRIVATE FOREBAY_TEST_SKIP_WAIT)
    add_test(NAME order_catches_skipped_waits_gpu
             COMMAND test_order_catches_skipped_waits another_stream_waits_for_the_one_that_freed
                     foreign_free_waits_for_a_parked_owner)
    set_tests_properties(order_catches_skipped_waits_gpu PROPERTIES ENVIRONMENT FOREBAY_DRIVER=cuda LABELS gpu
                         SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu TIMEOUT 120)
endif()

add_library(forebay_suite_per_thread OBJECT suite_steps.c)
target_compile_definitions(forebay_suite_per_thread PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)
target_link_libraries(forebay_suite_per_thread PRIVATE forebay_test_rig)
forebay_test(suite SOURCES suite.c suite_steps.c stress.c LIBRARIES forebay_suite_per_thread forebay_test_rig GPU)

add_executable(forebay_late_exit late_exit.c)
target_compile_definitions(forebay_late_exit PRIVATE _GNU_SOURCE)
target_link_libraries(forebay_late_exit PRIVATE forebay Threads::Threads)

forebay_test(pool SOURCES blocks.c contexts.c devices.c counters.c guests.c independence.c lifetimes.c wide_fences.c
             LIBRARIES forebay_test_rig GPU)
if(NOT FOREBAY_SANITIZE MATCHES thread) # it has one thread
    target_sources(test_pool PRIVATE wait_hook.c)
endif()
target_compile_definitions(test_pool PRIVATE LATE_EXIT_PROGRAM="$<TARGET_FILE:forebay_late_exit>")
add_dependencies(test_pool forebay_late_exit)
