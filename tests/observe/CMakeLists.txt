forebay_test(observe SOURCES statistics.c debug.c polling.c LIBRARIES forebay_test_rig GPU)

if(NOT EXISTS ${FOREBAY_CUDA_INCLUDE}/nvtx3/nvToolsExtMem.h)
    return()
endif()

# The pool knows compute-sanitizer by the name of its library.
add_library(forebay_fake_sanitizer MODULE fake_sanitizer.c)
target_link_libraries(forebay_fake_sanitizer PRIVATE forebay_internal)
set_target_properties(forebay_fake_sanitizer PROPERTIES OUTPUT_NAME sanitizer-collection-fake)
forebay_test(annotations SOURCES annotations.c)
target_compile_definitions(test_annotations PRIVATE FAKE_SANITIZER="$<TARGET_FILE:forebay_fake_sanitizer>")
add_dependencies(test_annotations forebay_fake_sanitizer)

add_executable(memory_bugs memory_bugs.c)
target_link_libraries(memory_bugs PRIVATE forebay_core)
find_program(FOREBAY_COMPUTE_SANITIZER compute-sanitizer HINTS ${FOREBAY_CUDA_INCLUDE}/../bin /usr/local/cuda/bin)
if(NOT FOREBAY_COMPUTE_SANITIZER)
    message(STATUS "The tests under compute-sanitizer are left out: it was not found")
    return()
endif()
foreach(behaviour correct overrun use_after_free)
    add_test(NAME compute_sanitizer_${behaviour}_gpu COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/sanitizer.sh
             $<TARGET_FILE:memory_bugs> ${FOREBAY_COMPUTE_SANITIZER} ${behaviour})
    set_tests_properties(compute_sanitizer_${behaviour}_gpu PROPERTIES ENVIRONMENT FOREBAY_DRIVER=cuda LABELS gpu
                         SKIP_RETURN_CODE 77 TIMEOUT 60)
endforeach()
