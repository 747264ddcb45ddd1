# What `cmake --install` gives. The files find each other by relative paths, so the prefix can be moved.

include(CMakePackageConfigHelpers)

install(TARGETS forebay forebay_static EXPORT forebay)
foreach(target forebay_sim forebay_preload forebay_cli)
    if(TARGET ${target})
        install(TARGETS ${target})
    endif()
endforeach()
install(DIRECTORY include/forebay TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/forebay)
install(EXPORT forebay NAMESPACE forebay:: FILE forebay-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(forebay-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/forebay-config.cmake ${PROJECT_BINARY_DIR}/forebay-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/forebay.pc.in forebay.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/forebay.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
