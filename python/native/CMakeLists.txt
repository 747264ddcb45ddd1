# The package's own libraries. They lie beside libforebay and are loaded by ctypes.

add_library(forebay_python MODULE calls.c cupy.c dlpack.c gil.c)
add_library(forebay_torch SHARED torch.cpp torch_figures.cpp torch_pools.cpp)
target_include_directories(forebay_torch PRIVATE ../forebay)
target_compile_features(forebay_torch PRIVATE cxx_std_17)
foreach(target forebay_python forebay_torch)
    target_link_libraries(${target} PRIVATE forebay ${CMAKE_DL_LIBS})
    set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
                          INSTALL_RPATH $ORIGIN)
endforeach()

add_library(forebay_python_options MODULE options.c)
target_link_libraries(forebay_python_options PRIVATE forebay_core)
target_link_options(forebay_python_options PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(forebay_python_options PROPERTIES C_VISIBILITY_PRESET hidden)
add_dependencies(forebay_python forebay_python_options)
