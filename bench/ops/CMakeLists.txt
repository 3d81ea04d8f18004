# compare.py loads this, so that tilerun and PyTorch work on the same memory in one process.
add_library(ops_runner MODULE runner.c floors.c)
target_link_libraries(ops_runner PRIVATE tilerun Threads::Threads)
set_target_properties(ops_runner PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
set_source_files_properties(floors.c PROPERTIES COMPILE_OPTIONS "-march=native;-ffp-contract=fast")

add_executable(instructions instructions.c floors.c)
target_include_directories(instructions PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(instructions PRIVATE tilerun Threads::Threads m)
