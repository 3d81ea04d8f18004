find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

get_target_property(objects_use_lto tilerun_objects INTERPROCEDURAL_OPTIMIZATION)

# Each test_NAME.c is one cmocka program on the public API.
file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  if(name STREQUAL "test_allocation_failure")
    # --wrap reaches only the calls in this link, so the library's objects must be part of it.
    if(objects_use_lto)
      set_target_properties(${name} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
      # The compiler must not assume that malloc leaves this file's counters alone.
      target_compile_options(${name} PRIVATE -fno-lto -fno-builtin)
    endif()
    target_link_libraries(${name} PRIVATE tilerun_objects)
    foreach(function malloc calloc realloc aligned_alloc free mmap mprotect munmap pthread_create
        pthread_join)
      target_link_options(${name} PRIVATE LINKER:--wrap=${function})
    endforeach()
  elseif(name STREQUAL "test_planted_bugs")
    target_sources(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src/platform/chip/dispatch.c
      ${PROJECT_SOURCE_DIR}/src/comm/dma_engine.c
      "$<FILTER:$<TARGET_OBJECTS:tilerun_objects>,EXCLUDE,chip/dispatch|comm/dma_engine>")
    target_compile_definitions(${name} PRIVATE TILERUN_PLANTED_BUGS)
    target_include_directories(${name} PRIVATE
      $<TARGET_PROPERTY:tilerun_objects,INTERFACE_INCLUDE_DIRECTORIES>)
    target_link_libraries(${name} PRIVATE $<TARGET_PROPERTY:tilerun_objects,INTERFACE_LINK_LIBRARIES>)
    set_target_properties(${name} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${objects_use_lto})
  else()
    target_link_libraries(${name} PRIVATE tilerun)
  endif()
  target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA Threads::Threads m)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()

foreach(chip a2a3sim a5sim)
  add_test(NAME test_random_programs_${chip} COMMAND test_random_programs)
  set_tests_properties(test_random_programs_${chip} PROPERTIES
    TIMEOUT 300 ENVIRONMENT TILERUN_PLATFORM=${chip})
endforeach()
add_test(NAME tutorial COMMAND tutorial)

add_dependencies(test_cli tilerun_command)
target_compile_definitions(test_cli PRIVATE TILERUN_COMMAND="$<TARGET_FILE:tilerun_command>"
  $<$<BOOL:${CMAKE_CROSSCOMPILING}>:UNDER_QEMU>)

# A sanitized library loads only into a sanitized program, which is not what users build.
if(NOT TILERUN_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME install
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check.sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR})
  set_tests_properties(install PROPERTIES TIMEOUT 300)
endif()

# It compares the manual with the instruction table itself.
target_include_directories(test_tile_manual PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(test_tile_manual PRIVATE TILE_MANUAL="${PROJECT_SOURCE_DIR}/docs/tiles.md")

# What each area's tests need beyond that.
file(GLOB area_settings CONFIGURE_DEPENDS *.cmake)
foreach(settings ${area_settings})
  include(${settings})
endforeach()
