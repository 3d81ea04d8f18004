# The cuda platform on host threads. cuda/OnGpu.cmake builds the same programs for a device.
include(cuda/Programs.cmake)

add_library(cuda_stand_in STATIC cuda/stand_in.c)
target_include_directories(cuda_stand_in PUBLIC ${PROJECT_SOURCE_DIR}/include)

add_library(cuda_kernels STATIC cuda/kernels.c)
target_compile_definitions(cuda_kernels PRIVATE TR_DEV_THREADS=2 INTERFACE ROUND_DIVISOR=16)
target_link_libraries(cuda_kernels PUBLIC cuda_stand_in PkgConfig::CMOCKA)

add_cuda_tests("" cuda_kernels)
add_test(NAME test_cuda COMMAND test_cuda)
add_test(NAME test_cuda_random COMMAND test_cuda_random)
add_test(NAME test_cuda_profiled COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cuda/check_profile.sh
  $<TARGET_FILE:tilerun_command> $<TARGET_FILE:test_cuda_profiled>)
set_tests_properties(test_cuda test_cuda_random test_cuda_profiled PROPERTIES TIMEOUT 300)
