# race.py reports llama.cpp as missing if this is not built.
find_path(LLAMA_INCLUDE llama.h HINTS $ENV{LLAMA_PREFIX}/include)
find_library(LLAMA llama HINTS $ENV{LLAMA_PREFIX}/lib)
if(LLAMA_INCLUDE AND LLAMA)
  add_executable(run_llama run_llama.c)
  target_include_directories(run_llama SYSTEM PRIVATE ${LLAMA_INCLUDE})
  target_link_libraries(run_llama PRIVATE ${LLAMA})
  # Its interface changes between builds, and has no version number to ask.
  target_compile_options(run_llama PRIVATE -Wno-deprecated-declarations)
  file(STRINGS ${LLAMA_INCLUDE}/llama.h load_mode REGEX LLAMA_LOAD_MODE_NONE)
  if(load_mode)
    target_compile_definitions(run_llama PRIVATE HAS_LOAD_MODE)
  endif()
endif()
