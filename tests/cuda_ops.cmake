# The ops' own tests once more, on their device kernels. Between them they have both sizes of block.
function(add_ops_on_lanes op lanes)
  add_library(ops_on_lanes_${lanes} SHARED cuda/ops_on_lanes.c cuda/lanes.c cuda/stand_in.c
    ${PROJECT_SOURCE_DIR}/src/base/fiber.c ${PROJECT_SOURCE_DIR}/src/base/stack_switch.S)
  target_include_directories(ops_on_lanes_${lanes} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(ops_on_lanes_${lanes} PRIVATE LANES_IN_A_BLOCK=${lanes}
    INTERFACE tr_open=open_on_lanes)
  target_link_libraries(ops_on_lanes_${lanes} PUBLIC tilerun Threads::Threads m)

  add_executable(test_cuda_${op} test_ops_${op}.c)
  target_link_libraries(test_cuda_${op} PRIVATE ops_on_lanes_${lanes} PkgConfig::CMOCKA)
  add_test(NAME test_cuda_${op} COMMAND test_cuda_${op})
  set_tests_properties(test_cuda_${op} PROPERTIES TIMEOUT 300)
endfunction()

add_ops_on_lanes(attention 256)
add_ops_on_lanes(gemm 128)
