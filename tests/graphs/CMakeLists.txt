forebay_test(graphs SOURCES bystanders.c capture.c holding.c ordering.c side_streams.c LIBRARIES forebay_test_rig GPU)
