if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
    message(STATUS "Leaving out the preload library: it is for x86-64 and aarch64")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(forebay_preload SHARED ${sources})
target_link_libraries(forebay_preload PRIVATE forebay_core)
# Bound at load, since dlsym may be called from inside the loader or a sanitizer's start.
target_link_options(forebay_preload PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/symbols.map
                    LINKER:-z,now LINKER:-z,nodelete)
set_target_properties(forebay_preload PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/symbols.map)
set_source_files_properties(dlsym.c libc_dlsym.c PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fno-lto")
