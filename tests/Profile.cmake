pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
foreach(name profile_channel profile_swimlane profile_counters profile_dump planted_bugs
    allocation_failure)
  target_link_libraries(test_${name} PRIVATE PkgConfig::JANSSON ${CMAKE_DL_LIBS})
endforeach()
