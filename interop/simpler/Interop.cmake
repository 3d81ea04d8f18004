# simpler's interface: headers for its scenes, and the library that they forward to.
file(GLOB scene_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/native/*.c)
add_library(tilerun_scene SHARED ${scene_sources})
target_include_directories(tilerun_scene PUBLIC ${CMAKE_CURRENT_LIST_DIR}/include)
target_link_libraries(tilerun_scene PUBLIC tilerun PRIVATE ${CMAKE_DL_LIBS} m)
target_compile_options(tilerun_scene PRIVATE -fno-plt -fno-semantic-interposition)
target_link_options(tilerun_scene PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(tilerun_scene PROPERTIES C_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN)

# Names such as tensor.h are on the include path of scenes alone.
include(GNUInstallDirs)
install(TARGETS tilerun_scene)
install(DIRECTORY ${CMAKE_CURRENT_LIST_DIR}/include/
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tilerun/simpler)
