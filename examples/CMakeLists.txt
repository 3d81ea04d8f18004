# Each NAME.c is a program that checks its own result.
file(GLOB example_sources CONFIGURE_DEPENDS *.c)
foreach(source ${example_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE tilerun m)
endforeach()
