if(FOREBAY_SANITIZE)
    return()
endif()
add_test(NAME released_abi COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/abi.sh -DFOREBAY_CUDA_INCLUDE=${FOREBAY_CUDA_INCLUDE})
set_tests_properties(released_abi PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300 ENVIRONMENT CMAKE_GENERATOR=${CMAKE_GENERATOR})

find_package(Python 3.10 QUIET COMPONENTS Interpreter)
if(Python_FOUND)
    add_test(NAME released_python_names COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/python_names.py
             ${PROJECT_SOURCE_DIR}/python/forebay ${CMAKE_CURRENT_SOURCE_DIR}/python-0.1.txt)
endif()
