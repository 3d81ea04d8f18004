# The tests under mpirun. mpi/launch.sh lays the ranks out, and speaks Open MPI's options.
add_test(NAME without_mpi_module COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpi/without_module.sh
  $<TARGET_SONAME_FILE:tilerun> $<TARGET_FILE:ring_shuffle>)
if(NOT TARGET tilerun_mpi)
  return()
endif()
find_package(MPI REQUIRED QUIET COMPONENTS C)

add_executable(under_mpi mpi/under_mpi.c)
target_link_libraries(under_mpi PRIVATE tilerun MPI::MPI_C)

add_executable(mpi_manual mpi/manual.c)
target_link_libraries(mpi_manual PRIVATE tilerun MPI::MPI_C)

# add_mpi_test(NAME LAYOUT RANKS OUTCOME ARGUMENT...); mpi/expect.sh lists the outcomes.
function(add_mpi_test name layout ranks outcome)
  add_test(NAME mpi_${name}_${layout}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpi/expect.sh ${outcome} ${layout} ${ranks} ${ARGN})
  set_tests_properties(mpi_${name}_${layout} PROPERTIES
    TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT MPIEXEC=${MPIEXEC_EXECUTABLE})
endfunction()

set(under_mpi $<TARGET_FILE:under_mpi>)
add_mpi_test(scenarios node 4 all_end ${under_mpi} library_starts_mpi)
add_mpi_test(scenarios namespaces 4 all_end ${under_mpi} library_starts_mpi)
add_mpi_test(own_communicator node 3 all_end ${under_mpi} single_threaded)
add_mpi_test(manual node 4 succeeds $<TARGET_FILE:mpi_manual>)
add_mpi_test(thread_level hosts 3 all_end ${under_mpi} single_threaded_across_nodes)
# Puts and gets between the hosts go as requests in the first, and as RMA in the second.
add_mpi_test(requests hosts 3 all_end --mca osc sm ${under_mpi} serialized)
add_mpi_test(rma hosts 3 all_end --mca osc ^ucx ${under_mpi} serialized)
add_mpi_test(exit node 3 job_fails ${under_mpi} exits)
add_mpi_test(kill hosts 3 job_fails ${under_mpi} is_killed)
# Here mpirun leaves the survivors running, so they must notice by themselves.
add_mpi_test(survivors node 3 others_end --enable-recovery ${under_mpi} is_killed)

foreach(layout node namespaces)
  foreach(example ring_shuffle sdma_async_completion deferred_notify tensor_parallel_ffn heat)
    add_mpi_test(${example} ${layout} 3 all_end $<TARGET_FILE:${example}>)
  endforeach()
  add_mpi_test(collectives ${layout} 3 succeeds
    $<TARGET_FILE:test_collectives_random> *as_launched)
endforeach()
