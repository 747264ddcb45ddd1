# A user's project, built against the installed copy.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)
find_package(forebay 0.1 REQUIRED)

foreach(library forebay forebay_static)
    add_executable(c_${library} consumer.c)
    target_link_libraries(c_${library} PRIVATE forebay::${library})
endforeach()
add_executable(cxx_forebay consumer.cpp)
target_compile_features(cxx_forebay PRIVATE cxx_std_17)
target_link_libraries(cxx_forebay PRIVATE forebay::forebay)
