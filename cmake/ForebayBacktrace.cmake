# libbacktrace, which most builds of GCC bring along, names the frames of a stack from symbol tables and debug
# information. Without it only exported functions have names. It is linked statically, so users need nothing.

execute_process(COMMAND gcc -print-file-name=libbacktrace.a OUTPUT_VARIABLE beside_gcc ERROR_QUIET)
get_filename_component(beside_gcc "${beside_gcc}" DIRECTORY)
find_library(FOREBAY_BACKTRACE_LIBRARY libbacktrace.a HINTS ${beside_gcc} NO_CMAKE_FIND_ROOT_PATH)
find_file(FOREBAY_BACKTRACE_HEADER backtrace.h HINTS ${beside_gcc}/include NO_CMAKE_FIND_ROOT_PATH)

set(FOREBAY_BACKTRACE "")
if(FOREBAY_BACKTRACE_LIBRARY AND FOREBAY_BACKTRACE_HEADER AND NOT CMAKE_CROSSCOMPILING)
    set(FOREBAY_BACKTRACE ${FOREBAY_BACKTRACE_LIBRARY})
else()
    message(STATUS "There is no libbacktrace.a, so stacks will name only exported functions")
endif()
