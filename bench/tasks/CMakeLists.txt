# One program for each runner, so that no runtime's idle threads spin through another's timing.
# A peer that is not installed is left out, and report.py says so.
enable_language(CXX)
set(CMAKE_CXX_STANDARD 20)

add_library(tasks_trial STATIC cells.c fatal.c graphs.c trial.c)
set_target_properties(tasks_trial PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(tasks_trial PUBLIC m)

add_executable(tasks_tilerun run_tilerun.c)
target_link_libraries(tasks_tilerun PRIVATE tasks_trial tilerun)

add_executable(tasks_shapes shapes.c)
target_link_libraries(tasks_shapes PRIVATE tasks_trial tilerun)

add_executable(tasks_line_transfer line_transfer.c)
target_link_libraries(tasks_line_transfer PRIVATE tasks_trial Threads::Threads)

function(add_peer name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O3)
  target_link_libraries(${name} PRIVATE tasks_trial Threads::Threads ${ARGN})
endfunction()

if(TARGET PkgConfig::OPENBLAS)
  add_library(factorisation STATIC factorisation.c fatal.c)
  set_target_properties(factorisation PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(factorisation PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(factorisation PUBLIC PkgConfig::OPENBLAS m)
  add_executable(factorise_tilerun factorise_tilerun.c)
  target_link_libraries(factorise_tilerun PRIVATE factorisation tilerun)
else()
  message(WARNING "Peer missing: OpenBLAS (libopenblas-dev)")
endif()

# CMake has one C compiler a build, and OpenMP is measured under two.
function(add_openmp_program name compiler source library)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  add_custom_command(OUTPUT ${program} DEPENDS ${source} ${library}
    COMMAND ${compiler} -std=c11 -D_GNU_SOURCE -O3 -fopenmp -Wall -Wextra -Werror ${source}
      $<TARGET_FILE:${library}> ${ARGN} -lm -o ${program})
  add_custom_target(${name}_program ALL DEPENDS ${program})
endfunction()

function(add_openmp_peer name compiler)
  execute_process(COMMAND ${compiler} -fopenmp -x c - -o ${CMAKE_CURRENT_BINARY_DIR}/${name}_probe
    INPUT_FILE ${CMAKE_CURRENT_BINARY_DIR}/openmp_probe.c RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(WARNING "Peer missing: `${compiler} -fopenmp` does not work")
    return()
  endif()
  add_openmp_program(tasks_${name} ${compiler} run_openmp.c tasks_trial)
  if(TARGET factorisation)
    add_openmp_program(factorise_${name} ${compiler} factorise_openmp.c factorisation
      -I${PROJECT_SOURCE_DIR} ${OPENBLAS_CFLAGS} ${OPENBLAS_LDFLAGS})
  endif()
endfunction()

file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/openmp_probe.c "int main(void) { return 0; }\n")
add_openmp_peer(openmp_gcc gcc)
add_openmp_peer(openmp_llvm clang)

find_package(PkgConfig REQUIRED)
pkg_search_module(STARPU IMPORTED_TARGET starpu-1.4 starpu-1.3)
if(STARPU_FOUND)
  add_peer(tasks_starpu run_starpu.c PkgConfig::STARPU)
else()
  message(WARNING "Peer missing: StarPU (libstarpu-dev)")
endif()

pkg_check_modules(TBB IMPORTED_TARGET tbb>=2021)
if(TBB_FOUND)
  add_peer(tasks_tbb run_tbb.cpp PkgConfig::TBB)
else()
  message(WARNING "Peer missing: oneTBB (libtbb-dev)")
endif()

set(TASKFLOW_PREFIX "" CACHE PATH "Where Taskflow 4 is installed")
find_path(TASKFLOW_INCLUDE taskflow/taskflow.hpp HINTS ${TASKFLOW_PREFIX}/include)
if(TASKFLOW_INCLUDE)
  add_library(taskflow INTERFACE)
  target_include_directories(taskflow SYSTEM INTERFACE ${TASKFLOW_INCLUDE})
  add_peer(tasks_taskflow run_taskflow.cpp taskflow)
  # Taskflow's node pool is chosen at compile time, and wins on some graphs only.
  add_peer(tasks_taskflow_pool run_taskflow.cpp taskflow)
  target_compile_definitions(tasks_taskflow_pool PRIVATE TF_ENABLE_TASK_POOL)
else()
  message(WARNING "Peer missing: Taskflow (conda-forge's taskflow; set TASKFLOW_PREFIX)")
endif()

add_executable(profiled_attention profiled_attention.c)
target_include_directories(profiled_attention PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(profiled_attention PRIVATE tilerun m)
