# The library's objects. Tests that wrap libc calls link these; everything else links `tilerun`.
add_library(tilerun_objects OBJECT)
set_target_properties(tilerun_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(tilerun_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_compile_definitions(tilerun_objects PRIVATE TILERUN_VERSION="${PROJECT_VERSION}")
target_compile_options(tilerun_objects PRIVATE -fno-plt -fno-semantic-interposition)
target_link_libraries(tilerun_objects PUBLIC Threads::Threads m)

file(GLOB sources CONFIGURE_DEPENDS
  base/*.c base/*.S tensor/*.c profile/*.c graph/*.c comm/*.c comm/collectives/*.c
  platform/cpu/*.c platform/chip/*.c runtime/*.c ops/*.c)
target_sources(tilerun_objects PRIVATE ${sources})

include(tile/Tile.cmake)

add_library(tilerun SHARED)
add_library(tilerun::tilerun ALIAS tilerun)
target_link_libraries(tilerun PRIVATE tilerun_objects)
target_include_directories(tilerun INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(tilerun PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions)
set_target_properties(tilerun PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# A task's path crosses many small files, which only link-time optimisation can inline.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files)
if(can_inline_across_files AND TILERUN_LTO AND NOT TILERUN_SANITIZE)
  set_target_properties(tilerun_objects tilerun PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()

add_subdirectory(cli)
include(comm/mpi/Mpi.cmake)
include(pto/Pto.cmake)
include(report/Report.cmake)
