# What scripts/gpu.sh runs. It needs only CUDA, so a minimal build has it too. A build with tests
# compiles all of it, since most machines can do no more with it than that.
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
  message(STATUS "The CUDA benchmarks are left out: they need CUDA 13")
  return()
endif()
if(NOT TILERUN_TESTS AND NOT TILERUN_BENCH)
  set(cuda_extras EXCLUDE_FROM_ALL)
endif()

set(here ${CMAKE_CURRENT_LIST_DIR})
add_library(cuda_trial STATIC ${cuda_extras}
  ${here}/../tasks/cells.c ${here}/../tasks/fatal.c ${here}/../tasks/graphs.c
  ${here}/../tasks/trial.c)
add_executable(cuda_cells_tilerun ${cuda_extras} ${here}/cells_tilerun.c ${here}/cells_table.cu)
add_executable(cuda_cells_graph ${cuda_extras} ${here}/cells_graph.cu)
add_library(cuda_attention_graph MODULE ${cuda_extras} ${here}/attention_graph.cu)

add_custom_target(cuda_bench)
foreach(target cuda_cells_tilerun cuda_cells_graph cuda_attention_graph)
  tilerun_add_cuda(${target})
  target_link_libraries(${target} PRIVATE cuda_trial tilerun m)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
  add_dependencies(cuda_bench ${target} tilerun_cuda)
endforeach()

# For std::span. Older CMakes do not know that nvcc has C++20.
set_property(TARGET cuda_cells_graph PROPERTY CUDA_STANDARD)
target_compile_options(cuda_cells_graph PRIVATE -std=c++20)
