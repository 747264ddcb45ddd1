forebay_test(faults SOURCES bad_calls.c in_turn.c LIBRARIES forebay_test_play)

forebay_test(upheavals SOURCES upheavals.c LIBRARIES forebay_test_rig GPU)
target_compile_definitions(test_upheavals PRIVATE FOREBAY_LIBRARY="$<TARGET_FILE:forebay>")
add_dependencies(test_upheavals forebay)
