# The scene runner compiles these. The target is never built: it gives the linter their flags.
enable_language(CXX)
file(GLOB sources CONFIGURE_DEPENDS scene/scenes/instructions/*.cpp)
add_library(scene_instructions OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(scene_instructions PRIVATE tilerun_scene)
target_compile_definitions(scene_instructions PRIVATE __NPU_ARCH__=3510)
target_compile_options(scene_instructions PRIVATE -w)
set_target_properties(scene_instructions PROPERTIES CXX_STANDARD 20)
