add_executable(tilerun_command main.c command.c explore.c process.c run.c
  ../profile/folder.c)
target_link_libraries(tilerun_command PRIVATE tilerun)
set_target_properties(tilerun_command PROPERTIES
  OUTPUT_NAME tilerun RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
