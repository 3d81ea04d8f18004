# A user's own C++ project, which check.sh builds against the installed package.
cmake_minimum_required(VERSION 3.20)
project(uses_tilerun LANGUAGES CXX)
find_package(tilerun REQUIRED)

set(CMAKE_CXX_STANDARD 11)
set(CMAKE_CXX_EXTENSIONS OFF)
# Warnings in a system header would be hidden.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_executable(add add.cpp)
target_compile_options(add PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(add PRIVATE tilerun::tilerun)

# Each public header must compile as the only one included.
get_target_property(include_dir tilerun::tilerun INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB headers RELATIVE ${include_dir} ${include_dir}/tilerun/*.h)
list(REMOVE_ITEM headers tilerun/device.h) # which is for nvcc
foreach(header ${headers})
  file(WRITE ${PROJECT_BINARY_DIR}/${header}.cpp "#include <${header}>\n")
  target_sources(add PRIVATE ${PROJECT_BINARY_DIR}/${header}.cpp)
endforeach()
