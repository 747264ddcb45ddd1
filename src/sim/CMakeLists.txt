# The simulated driver. It links nothing of the pool.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(forebay_sim SHARED ${sources})
target_link_libraries(forebay_sim PRIVATE forebay_internal)
target_include_directories(forebay_sim INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# Symbolic: a preloaded library exports the same names, and cuGetProcAddress must not hand those out.
# No delete: it has a thread key and an exit handler.
target_link_options(forebay_sim PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete)
