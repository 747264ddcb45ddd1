# The examples. tests/cxx runs them, and also tests the parts that need no GPU on their own.

add_library(example_arrow_export STATIC EXCLUDE_FROM_ALL arrow/export.c)
target_include_directories(example_arrow_export PUBLIC . ${PROJECT_SOURCE_DIR}/include)

if(NOT FOREBAY_EXAMPLES)
    return()
endif()
include(${CMAKE_CURRENT_SOURCE_DIR}/languages.cmake)

if(TARGET CUDA::cudart_static)
    add_executable(arrow_example arrow/main.c)
    target_link_libraries(arrow_example PRIVATE example_arrow_export forebay::forebay CUDA::cudart_static
                          Threads::Threads)
else()
    message(STATUS "The Arrow example's program is left out: it needs the CUDA Toolkit")
endif()

if(with_nvcc AND TARGET RMMWheel::rmm)
    add_executable(dataframe dataframe/operators.cu dataframe/trial.cpp dataframe/compare.cpp
                   dataframe/reference.cpp dataframe/main.cpp)
    target_compile_definitions(dataframe PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)
    target_compile_options(dataframe PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)
    target_link_libraries(dataframe PRIVATE RMMWheel::rmm forebay::forebay Threads::Threads)
else()
    message(STATUS "The dataframe example is left out: it needs nvcc, no sanitizer, and RMM in FOREBAY_RMM_DIR")
endif()
