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

# Shared, so that --wrap does not reach the stand-in's own allocations.
add_library(cuda_kernels_apart SHARED cuda/kernels.c cuda/stand_in.c)
target_compile_definitions(cuda_kernels_apart PRIVATE TR_DEV_THREADS=1)
target_include_directories(cuda_kernels_apart PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_executable(test_cuda_refusals cuda/test_refusals.c)
target_link_libraries(test_cuda_refusals PRIVATE tilerun_objects cuda_kernels_apart PkgConfig::CMOCKA)
foreach(function malloc calloc realloc aligned_alloc free)
  target_link_options(test_cuda_refusals PRIVATE LINKER:--wrap=${function})
endforeach()
if(objects_use_lto)
  set_target_properties(test_cuda_refusals PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  target_compile_options(test_cuda_refusals PRIVATE -fno-lto -fno-builtin)
endif()
add_test(NAME test_cuda_refusals COMMAND test_cuda_refusals)
set_tests_properties(test_cuda_refusals PROPERTIES TIMEOUT 300)
