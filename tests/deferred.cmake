target_link_options(test_allocation_failure PRIVATE LINKER:--wrap=strdup)

foreach(example sdma_async_completion deferred_notify)
  add_test(NAME ${example} COMMAND ${example})
  add_test(NAME ${example}_five_ranks COMMAND tilerun_command run -d 0-4 -- $<TARGET_FILE:${example}>)
  foreach(chip a2a3sim a5sim)
    add_test(NAME ${example}_${chip}
      COMMAND tilerun_command run -p ${chip} -d 0-2 --seeds 5 -- $<TARGET_FILE:${example}>)
  endforeach()
endforeach()
