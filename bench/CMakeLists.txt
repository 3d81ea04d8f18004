set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
add_subdirectory(tasks)
add_subdirectory(ops)
add_subdirectory(decode)

add_executable(simulators simulators/simulators.c)
target_include_directories(simulators PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(simulators PRIVATE tilerun m)

include(ranks/Ranks.cmake)
