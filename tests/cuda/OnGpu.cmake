# The tests on a real device. They need no cmocka, so the minimal configuration has them too:
# build the target cuda_tests_on_gpu, and run them as docs/cuda.md says.
include(${CMAKE_CURRENT_LIST_DIR}/Programs.cmake)
if(NOT TILERUN_TESTS)
  set(only_on_request EXCLUDE_FROM_ALL)
endif()

add_library(cuda_kernels_on_gpu STATIC ${only_on_request} ${CMAKE_CURRENT_LIST_DIR}/kernels.cu)
tilerun_add_cuda(cuda_kernels_on_gpu)
target_compile_definitions(cuda_kernels_on_gpu INTERFACE ON_GPU ROUND_DIVISOR=4)
target_include_directories(cuda_kernels_on_gpu INTERFACE ${CMAKE_CURRENT_LIST_DIR}/without_cmocka)

add_cuda_tests(_on_gpu cuda_kernels_on_gpu ${only_on_request})
set(programs test_cuda_on_gpu test_cuda_random_on_gpu test_cuda_profiled_on_gpu)

# The ops' own tests, for TILERUN_PLATFORM=cuda.
foreach(op attention gemm)
  set(program test_cuda_${op}_on_gpu)
  add_executable(${program} ${only_on_request} ${PROJECT_SOURCE_DIR}/tests/test_ops_${op}.c)
  target_include_directories(${program} PRIVATE ${CMAKE_CURRENT_LIST_DIR}/without_cmocka)
  target_link_libraries(${program} PRIVATE tilerun m)
  list(APPEND programs ${program})
endforeach()

set_target_properties(${programs} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_custom_target(cuda_tests_on_gpu DEPENDS ${programs} tilerun_cuda tilerun_command)
