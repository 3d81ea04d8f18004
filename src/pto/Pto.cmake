file(GLOB pto_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
target_sources(tilerun_objects PRIVATE ${pto_sources})
target_sources(tilerun_command PRIVATE cli/as.c cli/check.c cli/pto_flags.c cli/trials.c)

if(TILERUN_BENCH OR TILERUN_TESTS)
  add_executable(bench_pto ${PROJECT_SOURCE_DIR}/bench/pto/main.c
    ${PROJECT_SOURCE_DIR}/bench/pto/overlap.c ${PROJECT_SOURCE_DIR}/bench/pto/speed.c)
  target_include_directories(bench_pto PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(bench_pto PRIVATE KERNELS="${PROJECT_SOURCE_DIR}/bench/pto/")
  target_link_libraries(bench_pto PRIVATE tilerun m)
  set_target_properties(bench_pto PROPERTIES
    OUTPUT_NAME pto RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endif()
