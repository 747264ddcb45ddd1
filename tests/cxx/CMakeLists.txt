# The C++ headers and the examples.

forebay_test(arrow SOURCES arrow.c LIBRARIES example_arrow_export GPU)
add_test(NAME cxx_docs COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_docs.cmake)

set(examples ${PROJECT_SOURCE_DIR}/examples)
include(${examples}/languages.cmake)
if(NOT CMAKE_CXX_COMPILER)
    message(STATUS "The tests of the C++ headers are left out: there is no C++ compiler")
    return()
endif()

# Compiles the sources for each meaning of stream 0, and links both copies into one program in each order.
# Without optimisation no inline function is inlined, so the linker has to choose between their copies.
function(test_in_both_link_orders name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
    foreach(mode legacy ptds)
        add_library(${name}_${mode} OBJECT ${arg_SOURCES})
        target_link_libraries(${name}_${mode} PRIVATE ${arg_LIBRARIES} forebay_test_support)
        target_compile_options(${name}_${mode} PRIVATE -O0)
        set(${mode} $<TARGET_OBJECTS:${name}_${mode}>)
    endforeach()
    target_compile_definitions(${name}_ptds PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)
    forebay_test(${name}_legacy_first SOURCES ${legacy} ${ptds} LIBRARIES ${arg_LIBRARIES})
    forebay_test(${name}_ptds_first SOURCES ${ptds} ${legacy} LIBRARIES ${arg_LIBRARIES} GPU)
endfunction()

function(test_on_gpu name)
    add_test(NAME ${name}_gpu COMMAND ${ARGN})
    set_tests_properties(${name}_gpu PROPERTIES ENVIRONMENT FOREBAY_DRIVER=cuda LABELS gpu SKIP_RETURN_CODE 77
                         TIMEOUT 120)
endfunction()

add_library(destroy_stream STATIC destroy_stream.c)
target_link_libraries(destroy_stream PRIVATE forebay_test_support)
test_in_both_link_orders(cxx SOURCES buffer.cpp cub.cpp LIBRARIES destroy_stream)

if(FOREBAY_SANITIZE) # what follows is slow to compile, and adds little of the library's code
    return()
endif()

forebay_test(dataframe_comparison SOURCES comparison.cpp ${examples}/dataframe/compare.cpp)
target_include_directories(test_dataframe_comparison PRIVATE ${examples})

if(TARGET RMMWheel::rmm) # its wheel has a Thrust too
    test_in_both_link_orders(cxx_rmm SOURCES rmm.cpp thrust.cpp LIBRARIES RMMWheel::rmm)
else()
    message(STATUS "The tests of RMM are left out: there is no wheel in ${FOREBAY_RMM_DIR}")
endif()
if(TARGET RMMWheel::old)
    test_in_both_link_orders(cxx_rmm_old SOURCES rmm.cpp LIBRARIES RMMWheel::old)
else()
    message(STATUS "The tests of RMM's old interface are left out: there is no wheel in ${FOREBAY_RMM_OLD_DIR}")
endif()

if(with_nvcc)
    add_executable(test_cxx_thrust thrust_gpu.cu)
    target_compile_definitions(test_cxx_thrust PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)
    target_link_libraries(test_cxx_thrust PRIVATE forebay_test_support)
    test_on_gpu(cxx_thrust test_cxx_thrust)
endif()

if(TARGET arrow_example)
    test_on_gpu(arrow_example arrow_example)
endif()

if(TARGET dataframe)
    foreach(allocator forebay pool arena async)
        test_on_gpu(dataframe_${allocator} dataframe --allocator ${allocator} --limit-mib 256)
        set_tests_properties(dataframe_${allocator}_gpu PROPERTIES
                             PASS_REGULAR_EXPRESSION "same answer as the CPU.*spilled [1-9]")
    endforeach()
    test_on_gpu(dataframe_overflows dataframe --shape large --limit-mib 512)
    set_property(TEST dataframe_overflows_gpu APPEND PROPERTY ENVIRONMENT FOREBAY_CONF=overflow=8GiB)
    set_tests_properties(dataframe_overflows_gpu PROPERTIES PASS_REGULAR_EXPRESSION "same answer as the CPU.*spilled 0")
    add_test(NAME dataframe_names_a_bad_option COMMAND dataframe --limit-mib 8GiB)
    set_tests_properties(dataframe_names_a_bad_option PROPERTIES
                         PASS_REGULAR_EXPRESSION "--limit-mib takes a whole number above 0, not '8GiB'")
endif()
