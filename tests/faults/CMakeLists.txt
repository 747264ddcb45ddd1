forebay_test(faults SOURCES bad_calls.c LIBRARIES forebay_test_rig)
if(NOT FOREBAY_SANITIZE MATCHES thread) # these run one thread at a time
    target_sources(test_faults PRIVATE in_turn.c)
    target_link_libraries(test_faults PRIVATE forebay_test_play)
endif()

forebay_test(upheavals SOURCES upheavals.c LIBRARIES forebay_test_rig GPU)
target_compile_definitions(test_upheavals PRIVATE FOREBAY_LIBRARY="$<TARGET_FILE:forebay>")
add_dependencies(test_upheavals forebay)
