# The library's sources, compiled once and packed three ways: forebay, forebay_static and forebay_core.

set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m ${FOREBAY_JEMALLOC_LIBRARY})

# What code inside the project compiles with.
add_library(forebay_internal INTERFACE)
target_include_directories(forebay_internal INTERFACE include src)
target_include_directories(forebay_internal SYSTEM INTERFACE ${FOREBAY_CUDA_INCLUDE})
target_compile_definitions(forebay_internal INTERFACE _GNU_SOURCE)
target_link_libraries(forebay_internal INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)

set(folders base driver tags heap backing order policy commons lane stream trace page observe reclaim pool services)
list(TRANSFORM folders REPLACE "(.+)" "src/\\1/*.c")
file(GLOB sources CONFIGURE_DEPENDS ${folders})
add_library(forebay_objects OBJECT ${sources})
target_link_libraries(forebay_objects PUBLIC forebay_internal)
# objcopy, below, cannot edit the objects of link-time optimisation.
target_compile_options(forebay_objects PRIVATE -fno-semantic-interposition -fno-plt -fno-lto)
set_property(SOURCE src/driver/driver.c PROPERTY COMPILE_DEFINITIONS FOREBAY_BIN_TO_LIB="${FOREBAY_BIN_TO_LIB}")
forebay_embed_page(dump_page.inc ${PROJECT_SOURCE_DIR}/src/page/dump.html ${PROJECT_SOURCE_DIR}/src/page/dump.js)
set_property(SOURCE src/page/dump.c PROPERTY INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR})
if(FOREBAY_BACKTRACE)
    set_property(SOURCE src/tags/native_frames.c
                 PROPERTY COMPILE_DEFINITIONS FOREBAY_BACKTRACE_HEADER="${FOREBAY_BACKTRACE_HEADER}")
endif()
if(FOREBAY_JEMALLOC_LIBRARY)
    set_property(SOURCE src/base/host.c
                 PROPERTY COMPILE_DEFINITIONS FOREBAY_JEMALLOC_PREFIX="${FOREBAY_JEMALLOC_PREFIX}")
endif()

# With its inner names in reach, for the command, the preload library and the tests. It is not installed.
add_library(forebay_core STATIC $<TARGET_OBJECTS:forebay_objects>)
target_link_libraries(forebay_core PUBLIC forebay_internal ${FOREBAY_JEMALLOC_LIBRARY} ${FOREBAY_BACKTRACE})

# It is never unloaded, because the hooks that it leaves for thread exit and for graphs point into it.
set(symbol_map ${PROJECT_SOURCE_DIR}/cmake/forebay.map)
add_library(forebay SHARED $<TARGET_OBJECTS:forebay_objects>)
target_link_libraries(forebay PRIVATE ${FOREBAY_BACKTRACE})
target_link_options(forebay PRIVATE LINKER:--version-script=${symbol_map},-z,nodelete,-Bsymbolic-functions)
set_target_properties(forebay PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS ${symbol_map} INSTALL_RPATH_USE_LINK_PATH ON)

# One object whose inner names are local, so that none can collide with a name of the user's.
set(merged ${PROJECT_BINARY_DIR}/forebay.o)
add_custom_command(OUTPUT ${merged}
                   COMMAND ${CMAKE_LINKER} -r -o ${merged} $<TARGET_OBJECTS:forebay_objects> ${FOREBAY_BACKTRACE}
                   COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=forebay_* ${merged}
                   DEPENDS forebay_objects $<TARGET_OBJECTS:forebay_objects>
                   COMMENT "Merging the library's objects"
                   COMMAND_EXPAND_LISTS VERBATIM)
add_library(forebay_static STATIC ${merged})
set_target_properties(forebay_static PROPERTIES OUTPUT_NAME forebay LINKER_LANGUAGE C)

foreach(library forebay forebay_static)
    add_library(forebay::${library} ALIAS ${library})
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(${library} PRIVATE ${system_libraries})
endforeach()
