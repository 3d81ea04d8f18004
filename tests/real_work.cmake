add_test(NAME heat COMMAND heat)
add_test(NAME heat_five_ranks COMMAND tilerun_command run -d 0-4 -- $<TARGET_FILE:heat> 103 7 9)
foreach(chip a2a3sim a5sim)
  add_test(NAME heat_${chip}
    COMMAND tilerun_command run -p ${chip} -d 0-2 --seeds 3 -- $<TARGET_FILE:heat> 60 16 6)
endforeach()

if(TARGET cholesky)
  add_test(NAME cholesky COMMAND cholesky)
  add_test(NAME cholesky_small_tiles COMMAND cholesky 301 8)
endif()
