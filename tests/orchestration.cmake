# test_orchestration loads simpler-style orchestrations and kernels, which are C++.
enable_language(CXX)
foreach(part orchestrations kernels)
  add_library(scene_${part} MODULE scene/orchestration/${part}.cpp)
  target_link_libraries(scene_${part} PRIVATE tilerun_scene)
  target_compile_options(scene_${part} PRIVATE -O0)
  set_target_properties(scene_${part} PROPERTIES CXX_STANDARD 17 LIBRARY_OUTPUT_DIRECTORY scene)
  add_dependencies(test_orchestration scene_${part})
endforeach()
target_link_libraries(test_orchestration PRIVATE tilerun_scene)
target_compile_definitions(test_orchestration PRIVATE
  ORCHESTRATIONS="$<TARGET_FILE:scene_orchestrations>" KERNELS="$<TARGET_FILE:scene_kernels>")
