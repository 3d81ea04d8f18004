# The platform's host side is plain C, and always part of the library. With nvcc there is also
# libtilerun_cuda.so, which tr_open loads on request. Nothing else links CUDA.
file(GLOB cuda_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
target_sources(tilerun_objects PRIVATE ${cuda_sources})

option(TILERUN_CUDA "Build the cuda platform if nvcc is found" ON)
set(TILERUN_HAS_CUDA OFF)
# nvcc has a host compiler of its own, which neither a sanitizer's nor a cross build can link with.
if(NOT TILERUN_CUDA OR TILERUN_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
# One that is too old for sm_90, or for the host's compiler, must not stop the rest of the build.
# It does fail the tests, with its own message, since they would not cover the module.
set(try_nvcc ${CMAKE_CUDA_COMPILER} -arch=sm_90 -x cu -E /dev/null)
execute_process(COMMAND ${try_nvcc} RESULT_VARIABLE nvcc_fails OUTPUT_QUIET ERROR_QUIET)
if(nvcc_fails AND CMAKE_CUDA_COMPILER AND TILERUN_TESTS)
  add_test(NAME nvcc_works_or_TILERUN_CUDA_is_OFF COMMAND ${try_nvcc})
endif()
if(nvcc_fails)
  message(STATUS "No nvcc that works was found, so the cuda platform will find no device")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90) # and sm_90's PTX, for later GPUs
endif()
enable_language(CUDA)
set(TILERUN_HAS_CUDA ON)

# For a target with .cu files. The project's own options are for a C compiler, so they are replaced.
function(tilerun_add_cuda target)
  get_target_property(host_options ${target} COMPILE_OPTIONS)
  set_target_properties(${target} PROPERTIES CUDA_STANDARD 17 COMPILE_OPTIONS
    "$<$<NOT:$<COMPILE_LANGUAGE:CUDA>>:${host_options}>")
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo;-Xcompiler=-Wall,-Wextra>"
    "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${TILERUN_TESTS}>>:--Werror=all-warnings>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>")
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
endfunction()

add_library(tilerun_cuda MODULE ${CMAKE_CURRENT_LIST_DIR}/module.cu)
tilerun_add_cuda(tilerun_cuda)
set_target_properties(tilerun_cuda PROPERTIES CUDA_VISIBILITY_PRESET hidden)
# Its copy of CUDA's runtime is static and private, so that it needs only the driver.
target_link_options(tilerun_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)

include(GNUInstallDirs)
install(TARGETS tilerun_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

include(${PROJECT_SOURCE_DIR}/tests/cuda/OnGpu.cmake)
include(${PROJECT_SOURCE_DIR}/examples/cuda/Cuda.cmake OPTIONAL)
include(${PROJECT_SOURCE_DIR}/bench/cuda/Cuda.cmake OPTIONAL)
