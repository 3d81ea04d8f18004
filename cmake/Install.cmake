# Every installed file finds the others by a relative path, so the prefix may be chosen at install
# time and moved afterwards.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tilerun_command PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS tilerun_command)
install(TARGETS tilerun EXPORT tilerun INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tilerun TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tilerun)
install(EXPORT tilerun NAMESPACE tilerun:: FILE tilerunConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tilerunConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilerunConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tilerun.pc.in tilerun.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilerun.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
