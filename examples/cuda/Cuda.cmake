add_executable(normalize_rows ${CMAKE_CURRENT_LIST_DIR}/normalize_rows.cu)
tilerun_add_cuda(normalize_rows)
target_link_libraries(normalize_rows PRIVATE tilerun)
set_target_properties(normalize_rows PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
add_dependencies(normalize_rows tilerun_cuda)

# The bracket has CUDA's own reason, so the module has loaded.
if(TILERUN_TESTS)
  add_test(NAME test_cuda_module_loads COMMAND normalize_rows)
  set_tests_properties(test_cuda_module_loads PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
    PASS_REGULAR_EXPRESSION "no CUDA device \\(")
endif()
