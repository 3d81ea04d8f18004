pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
foreach(name channel swimlane counters dump)
  target_link_libraries(test_profile_${name} PRIVATE PkgConfig::JANSSON ${CMAKE_DL_LIBS})
endforeach()
