forebay_test(memory SOURCES backings.c footprint.c handler.c limits.c new_limits.c reuse.c LIBRARIES forebay_test_rig GPU)
forebay_test(bounds SOURCES stalls.c stranded.c waiters.c LIBRARIES forebay_test_rig GPU)
if(NOT FOREBAY_SANITIZE MATCHES thread) # these run one thread at a time
    target_sources(test_bounds PRIVATE addresses.c pages.c past.c)
endif()
forebay_test(full_device SOURCES full_device.c LIBRARIES forebay_test_rig GPU)
set_tests_properties(full_device_gpu PROPERTIES RUN_SERIAL ON)
