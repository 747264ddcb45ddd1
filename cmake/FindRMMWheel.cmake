# Finds RMM in a folder that holds the librmm and rapids-logger wheels, unzipped or put there by
# `pip install --target`. The wheel's own CMake package needs a newer CMake than this project does.
#
#   target          folder                                         version
#   RMMWheel::rmm   FOREBAY_RMM_DIR (default .deps/rmm)            RMMWheel_rmm_VERSION
#   RMMWheel::old   FOREBAY_RMM_OLD_DIR (default .deps/rmm-old)    RMMWheel_old_VERSION
#
# The second is a release from before 26.06, for testing RMM's former interface. A target exists only if its
# folder does; RMMWheel_FOUND speaks of the first. Enable CXX before finding this package.

get_filename_component(_rmm_wheel_deps ${CMAKE_CURRENT_LIST_DIR}/../.deps ABSOLUTE)
set(FOREBAY_RMM_DIR ${_rmm_wheel_deps}/rmm CACHE PATH "Folder with the unpacked librmm and rapids-logger wheels")
set(FOREBAY_RMM_OLD_DIR ${_rmm_wheel_deps}/rmm-old CACHE PATH "The same, for a librmm from before 26.06")

find_package(CUDAToolkit QUIET)

function(_rmm_wheel_import name folder)
    set(rmm ${folder}/librmm)
    set(logger ${folder}/rapids_logger)
    if(NOT CUDAToolkit_FOUND OR NOT EXISTS ${rmm}/lib64/librmm.so OR NOT EXISTS ${logger}/lib64/librapids_logger.so)
        return()
    endif()
    file(STRINGS ${rmm}/VERSION version LIMIT_COUNT 1)
    set(RMMWheel_${name}_VERSION ${version} PARENT_SCOPE)
    if(TARGET RMMWheel::${name})
        return()
    endif()

    add_library(RMMWheel::${name} SHARED IMPORTED)
    set_target_properties(RMMWheel::${name} PROPERTIES IMPORTED_LOCATION ${rmm}/lib64/librmm.so
                                                       IMPORTED_SONAME librmm.so)
    # include/rapids is the CCCL that librmm.so was built with, which must hide the toolkit's. nvcc searches
    # its own headers before any system folder, so for it that is not one.
    target_include_directories(RMMWheel::${name} INTERFACE
        $<$<NOT:$<COMPILE_LANGUAGE:CUDA>>:${rmm}/include/rapids> ${rmm}/include ${logger}/include)
    target_compile_options(RMMWheel::${name} INTERFACE
        "$<$<COMPILE_LANGUAGE:CXX>:-include${CMAKE_CURRENT_FUNCTION_LIST_DIR}/rmm_old_clang.hpp>"
        "$<$<COMPILE_LANGUAGE:CUDA>:-I${rmm}/include/rapids;-std=c++20>")
    target_compile_features(RMMWheel::${name} INTERFACE cxx_std_20)
    target_compile_definitions(RMMWheel::${name} INTERFACE LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
    # librmm.so does not know where its logger is, so the program must load it even if it never calls it.
    target_link_libraries(RMMWheel::${name} INTERFACE
        "-Wl,-rpath,${logger}/lib64,--push-state,--no-as-needed,${logger}/lib64/librapids_logger.so,--pop-state"
        CUDA::cudart_static)
endfunction()

_rmm_wheel_import(rmm ${FOREBAY_RMM_DIR})
_rmm_wheel_import(old ${FOREBAY_RMM_OLD_DIR})

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(RMMWheel REQUIRED_VARS RMMWheel_rmm_VERSION VERSION_VAR RMMWheel_rmm_VERSION)
