target_compile_definitions(test_manual PRIVATE
  SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/pto" SCRATCH="${CMAKE_CURRENT_BINARY_DIR}")
# GCC brings its OpenMP along. Other compilers pass over the pragmas.
target_compile_options(test_manual PRIVATE $<$<C_COMPILER_ID:GNU>:-fopenmp>)
target_link_options(test_manual PRIVATE $<$<C_COMPILER_ID:GNU>:-fopenmp>)
