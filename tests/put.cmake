foreach(platform cpu a2a3sim a5sim)
  add_test(NAME ring_shuffle_${platform}
    COMMAND tilerun_command run -p ${platform} -d 0-2 -- $<TARGET_FILE:ring_shuffle>)
endforeach()

add_test(NAME ring_shuffle_no_drain
  COMMAND tilerun_command run -p a2a3sim -- $<TARGET_FILE:ring_shuffle> --no-drain)
set_tests_properties(ring_shuffle_no_drain PROPERTIES
  PASS_REGULAR_EXPRESSION "tr_notify can reach rank . before this store has landed")

if(COMMAND add_mpi_test) # between the hosts, no window is mapped
  add_mpi_test(put hosts 2 succeeds $<TARGET_FILE:test_put> *as_launched)
endif()
