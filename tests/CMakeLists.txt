# Each folder holds the tests of one part. tests/support defines forebay_test().
file(GLOB lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM lists REPLACE "/CMakeLists.txt" "")
list(REMOVE_ITEM lists support)
add_subdirectory(support)
foreach(folder ${lists})
    add_subdirectory(${folder})
endforeach()
