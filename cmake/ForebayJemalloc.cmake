# The two ways in which jemalloc comes to hold the pool's records.
#
# forebay_jemalloc gives a program the system's jemalloc as its malloc, which the library then borrows. It is
# empty where there is none, and under a sanitizer, which needs malloc for itself. Never link it to a library:
# a distribution's build cannot be loaded by dlopen.
#
# FOREBAY_JEMALLOC_LIBRARY names a build with a prefix and dynamic TLS, which the library itself can link.

option(FOREBAY_PROCESS_JEMALLOC "Link the command and the benchmarks to the system's jemalloc, if any" ON)
set(FOREBAY_JEMALLOC_LIBRARY "" CACHE FILEPATH "A prefixed jemalloc with dynamic TLS, for the library to link")
set(FOREBAY_JEMALLOC_PREFIX local CACHE STRING "The prefix of that jemalloc's functions")

add_library(forebay_jemalloc INTERFACE)
find_library(FOREBAY_SYSTEM_JEMALLOC NAMES jemalloc libjemalloc.so.2)
if(FOREBAY_SYSTEM_JEMALLOC AND FOREBAY_PROCESS_JEMALLOC AND NOT FOREBAY_SANITIZE AND NOT SKBUILD)
    set(FOREBAY_LINKS_JEMALLOC ON)
    # Weak references alone do not make a library needed.
    target_link_libraries(forebay_jemalloc INTERFACE
                          "-Wl,--push-state,--no-as-needed,${FOREBAY_SYSTEM_JEMALLOC},--pop-state")
else()
    message(STATUS "The command is built without the system's jemalloc")
endif()

if(FOREBAY_JEMALLOC_LIBRARY)
    include(CheckLibraryExists)
    unset(FOREBAY_JEMALLOC_HAS_PREFIX CACHE)
    set(CMAKE_REQUIRED_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS} m)
    check_library_exists(${FOREBAY_JEMALLOC_LIBRARY} "${FOREBAY_JEMALLOC_PREFIX}mallocx" ""
                         FOREBAY_JEMALLOC_HAS_PREFIX)
    unset(CMAKE_REQUIRED_LIBRARIES)
    if(NOT FOREBAY_JEMALLOC_PREFIX OR NOT FOREBAY_JEMALLOC_HAS_PREFIX)
        message(FATAL_ERROR "FOREBAY_JEMALLOC_LIBRARY must be a jemalloc whose functions begin with "
                "FOREBAY_JEMALLOC_PREFIX ('${FOREBAY_JEMALLOC_PREFIX}'), such as conda-forge's jemalloc-local.")
    endif()
endif()
