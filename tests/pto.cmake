foreach(name test_pto_cli test_pto_errors test_pto_language test_pto_random test_pto_sync)
  target_compile_definitions(${name} PRIVATE
    SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/pto/" HEADERS="${PROJECT_SOURCE_DIR}/include"
    C_COMPILER="${CMAKE_C_COMPILER}" TILERUN_COMMAND="$<TARGET_FILE:tilerun_command>")
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
add_dependencies(test_pto_cli tilerun_command)

add_test(NAME pto_against_hand_sync COMMAND bench_pto --modelled)

# Built here so that it keeps compiling. `make fuzz` runs it.
add_library(pto_fuzz_target OBJECT pto/fuzz.c)
target_link_libraries(pto_fuzz_target PRIVATE tilerun)
