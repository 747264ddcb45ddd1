forebay_test(heap SOURCES heap.c indexes.c)
