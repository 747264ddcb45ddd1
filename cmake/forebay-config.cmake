# Defines forebay::forebay, the shared library, and forebay::forebay_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/forebay-targets.cmake)
