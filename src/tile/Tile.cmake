file(GLOB tile_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c
  ${CMAKE_CURRENT_LIST_DIR}/check/*.c)
file(GLOB math_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/math/*.c)
target_sources(tilerun_objects PRIVATE ${tile_sources})

# Reading two fields as one vector stalls when they have just been written one by one.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/execute.c PROPERTIES
  COMPILE_OPTIONS -fno-tree-slp-vectorize)

if(NOT TILERUN_MINIMAL)
  find_library(SLEEF sleef)
  if(NOT SLEEF)
    message(FATAL_ERROR "SLEEF is missing: run `make deps`, or set -DTILERUN_MINIMAL=ON")
  endif()
endif()

# math/ is compiled once for each set of vector instructions; math_choice.c picks one at run time.
function(add_tile_math isa)
  set(target tilerun_math_${isa})
  add_library(${target} STATIC ${math_sources})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE MATH_ISA=${isa})
  # Strict C11 would forbid fused multiply-adds. GCC 12 cannot compile the wide vectors at -O0.
  target_compile_options(${target} PRIVATE $<$<C_COMPILER_ID:GNU>:-O2> -ffp-contract=fast -fno-plt ${ARGN})
  if(TILERUN_SANITIZE)
    target_compile_definitions(${target} PRIVATE TILERUN_SANITIZED)
  endif()
  if(TILERUN_MINIMAL)
    target_compile_definitions(${target} PRIVATE TILERUN_MINIMAL)
    target_link_libraries(${target} PRIVATE m)
  else()
    target_link_libraries(${target} PRIVATE ${SLEEF})
  endif()
  target_link_libraries(tilerun_objects PUBLIC ${target})
endfunction()

add_tile_math(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_tile_math(avx2 ${avx2})
  add_tile_math(avx512 ${avx512})
  # Only products gain from the bf16 instructions. The rest of that table is avx512's.
  list(FILTER math_sources INCLUDE REGEX "/(functions|matmul)\\.c$")
  add_tile_math(avx512bf16 ${avx512} -mavx512bf16 -DMATH_ONLY_PRODUCTS)
  target_link_libraries(tilerun_math_avx512bf16 PRIVATE tilerun_math_avx512)
endif()
