# compare_ranks.py runs these two, and says so if Open MPI's is missing.
add_library(ranks_cases STATIC ${CMAKE_CURRENT_LIST_DIR}/cases.c ${PROJECT_SOURCE_DIR}/bench/tasks/fatal.c)
target_include_directories(ranks_cases PUBLIC ${PROJECT_SOURCE_DIR}/bench)
target_compile_options(ranks_cases PRIVATE -O3 -march=native)

add_executable(ranks_tilerun ${CMAKE_CURRENT_LIST_DIR}/run_tilerun.c)
target_link_libraries(ranks_tilerun PRIVATE ranks_cases tilerun)

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(ranks_mpi ${CMAKE_CURRENT_LIST_DIR}/run_mpi.c)
  target_link_libraries(ranks_mpi PRIVATE ranks_cases MPI::MPI_C)
else()
  message(WARNING "Peer missing: Open MPI (libopenmpi-dev)")
endif()
