# pip runs this before anything else, to name every system package that a source install lacks.
set(missing "")
find_program(TILERUN_CC NAMES cc gcc clang)
if(NOT TILERUN_CC AND NOT DEFINED ENV{CC} AND NOT CMAKE_C_COMPILER)
  list(APPEND missing gcc libc6-dev)
endif()
find_path(TILERUN_PYTHON_HEADERS Python.h HINTS ${Python_INCLUDE_DIR} NO_DEFAULT_PATH)
if(NOT TILERUN_PYTHON_HEADERS)
  list(APPEND missing python3-dev)
endif()
file(GLOB multiarch /usr/include/*-linux-gnu)
find_path(TILERUN_SLEEF_HEADERS sleef.h PATHS /usr/include /usr/local/include ${multiarch})
if(NOT TILERUN_SLEEF_HEADERS AND NOT TILERUN_MINIMAL)
  list(APPEND missing libsleef-dev)
endif()
if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Building tilerun needs system packages that are missing. On Debian or Ubuntu:\n"
    "  apt-get install ${missing}\n")
endif()

# A newer compiler's new warning must not fail an install.
add_compile_options(-w)
