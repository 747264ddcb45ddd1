forebay_test(overflow SOURCES overflow.c pinning.c waiting.c LIBRARIES forebay_test_rig GPU)
target_link_options(test_overflow PRIVATE LINKER:--wrap=fopen)
forebay_test(crowded_waiting SOURCES crowded.c LIBRARIES forebay_test_rig)
