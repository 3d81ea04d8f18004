add_test(NAME decode_small COMMAND decode_layer --small)
set_tests_properties(decode_small PROPERTIES TIMEOUT 300 ENVIRONMENT TILERUN_DEVICES=0-1)

# A layer of Qwen3-14B on each chip. Under a sanitizer or an emulator that would take minutes.
foreach(chip a2a3sim a5sim)
  if(TILERUN_SANITIZE OR CMAKE_CROSSCOMPILING)
    add_test(NAME decode_layer_${chip} COMMAND decode_layer --small)
  else()
    add_test(NAME decode_layer_${chip} COMMAND decode_layer)
  endif()
  set_tests_properties(decode_layer_${chip} PROPERTIES
    TIMEOUT 300 ENVIRONMENT TILERUN_PLATFORM=${chip} FAIL_REGULAR_EXPRESSION warning)
endforeach()
