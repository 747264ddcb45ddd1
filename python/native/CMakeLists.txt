# The package's own libraries. They lie beside libforebay and are loaded by ctypes.

add_library(forebay_python MODULE calls.c dlpack.c)
add_library(forebay_torch MODULE torch.cpp)
target_compile_features(forebay_torch PRIVATE cxx_std_17)
foreach(target forebay_python forebay_torch)
    target_link_libraries(${target} PRIVATE forebay ${CMAKE_DL_LIBS})
    set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
                          INSTALL_RPATH $ORIGIN)
endforeach()
