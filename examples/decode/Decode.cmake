# decoder.py compiles these sources for itself. The build has them for the program below.
add_executable(decode_layer)
foreach(name decode_layer decoder graph kernels weights)
  target_sources(decode_layer PRIVATE ${CMAKE_CURRENT_LIST_DIR}/${name}.c)
endforeach()
target_link_libraries(decode_layer PRIVATE tilerun m)
set_target_properties(decode_layer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
