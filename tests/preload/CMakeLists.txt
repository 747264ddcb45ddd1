if(NOT TARGET forebay_preload)
    return()
endif()

forebay_test(preload SOURCES hooked.c cache.c fast.c ordered.c lifetimes.c past.c shortage.c transports.c newer_calls.c
             ${PROJECT_SOURCE_DIR}/src/preload/libc_dlsym.c GPU)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/preload/libc_dlsym.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
add_dependencies(test_preload forebay_preload)
set_property(TEST preload preload_gpu APPEND PROPERTY ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:forebay_preload>)
set_tests_properties(preload_gpu PROPERTIES RUN_SERIAL ON) # Spark's start-up takes nearly the whole device

# The rest load the library into shells and interpreters, which have no sanitizer's runtime.
if(FOREBAY_SANITIZE)
    return()
endif()
find_package(Python3 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
    message(STATUS "Leaving out the tests of whole preloaded programs: they need Python 3")
    return()
endif()

add_executable(preload_client client.c)
add_executable(preload_linked_client client.c)
add_library(preload_plugin MODULE client.c)
target_compile_definitions(preload_linked_client PRIVATE LINKED)
target_compile_definitions(preload_plugin PRIVATE LINKED PLUGIN)
target_link_libraries(preload_client PRIVATE forebay_internal)
target_link_libraries(preload_linked_client PRIVATE forebay_internal forebay_sim)
target_link_libraries(preload_plugin PRIVATE forebay_internal forebay_sim)

add_executable(preload_forebay_user forebay_user.c)
target_link_libraries(preload_forebay_user PRIVATE forebay)

add_library(preload_bystander_library SHARED bystander.c)
set_target_properties(preload_bystander_library PROPERTIES OUTPUT_NAME preload_bystander DEFINE_SYMBOL LIBRARY)
target_link_libraries(preload_bystander_library PRIVATE forebay_internal)
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -fsanitize=address)
check_c_source_compiles("int main(void) { return 0; }" FOREBAY_HAS_ASAN)
set(bystanders preload_bystander)
if(FOREBAY_HAS_ASAN)
    list(APPEND bystanders preload_bystander_asan)
endif()
foreach(program ${bystanders})
    add_executable(${program} bystander.c)
    set_target_properties(${program} PROPERTIES ENABLE_EXPORTS ON)
    target_link_libraries(${program} PRIVATE forebay_internal preload_bystander_library)
endforeach()
if(FOREBAY_HAS_ASAN)
    target_compile_options(preload_bystander_asan PRIVATE -fsanitize=address)
    # At a fixed address: under a newer kernel's randomisation an older ASan may find its own place taken.
    target_link_options(preload_bystander_asan PRIVATE -fsanitize=address -no-pie)
endif()

add_custom_target(preload_programs)
add_dependencies(preload_programs forebay_cli preload_client preload_linked_client preload_plugin
                 preload_forebay_user ${bystanders})
add_test(NAME preload_run COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_run.py ${PROJECT_BINARY_DIR})
set_tests_properties(preload_run PROPERTIES TIMEOUT 300)

# Real programs, bare against preloaded. compare.py builds them, and only where there is a GPU.
set(ucx_cases ucx ucx_async ucx_fast ucx_linked ucx_linked_plain)
foreach(case static_runtime shared_runtime per_thread_runtime fast_runtime driver_program cublas cufft nccl
        nccl_graph nccl_graph_fast nccl_graph_linked ${ucx_cases}
        cupy cupy_fast cupy_async numba jax jax_platform torch torch_fast torch_graph torch_async torch_share mpi)
    add_test(NAME preload_${case}_gpu
             COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/gpu/compare.py ${PROJECT_BINARY_DIR} ${case})
    set_tests_properties(preload_${case}_gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()
foreach(program thrust cupy)
    add_test(NAME preload_${program}_with_ballast_gpu
             COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/gpu/ballast.py ${PROJECT_BINARY_DIR} ${program})
    set_tests_properties(preload_${program}_with_ballast_gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 600
                         RUN_SERIAL ON)
endforeach()
set_tests_properties(preload_mpi_gpu PROPERTIES RUN_SERIAL ON)
add_test(NAME preload_leak_gpu COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/gpu/leak.py ${PROJECT_BINARY_DIR})
set_tests_properties(preload_leak_gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 600
                     ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/python)

# The real UCX also runs on the simulator, which it finds as libcuda.
set(ucx ${PROJECT_SOURCE_DIR}/.deps/ucx)
if(EXISTS ${ucx}/libucx/include)
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/driver)
    add_library(ucx_stand_ins MODULE ucx_stand_ins.c)
    set_target_properties(ucx_stand_ins PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${folder})
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libforebay_sim.so ${folder}/libcuda.so.1 SYMBOLIC)
    foreach(case ${ucx_cases})
        add_test(NAME preload_${case} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/gpu/compare.py
                 ${PROJECT_BINARY_DIR} ${case} --simulated)
        set_tests_properties(preload_${case} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300
                             ENVIRONMENT "LD_LIBRARY_PATH=${folder};PYTHONPATH=${ucx}")
        set_tests_properties(preload_${case}_gpu PROPERTIES ENVIRONMENT PYTHONPATH=${ucx})
    endforeach()

    add_library(ucx_program_compiles OBJECT gpu/ucx.c) # so that the linters read it
    target_include_directories(ucx_program_compiles SYSTEM PRIVATE ${ucx}/libucx/include)
    target_link_libraries(ucx_program_compiles PRIVATE forebay_internal)
endif()
