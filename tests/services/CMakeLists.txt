forebay_test(fences_and_caches SOURCES fences.c caches.c GPU TIMEOUT 120)
forebay_test(copies SOURCES copies.c GPU BOTH_STREAM_MODES TIMEOUT 120)
forebay_test(ipc SOURCES ipc.c GPU TIMEOUT 120)
