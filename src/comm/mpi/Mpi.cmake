# libtilerun_mpi.so, which tr_run_ranks loads on request. Nothing else links MPI.
if(TILERUN_MINIMAL)
  return()
endif()
find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "MPI was not found, so ranks will run only inside one process")
  return()
endif()

file(GLOB mpi_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
add_library(tilerun_mpi MODULE ${mpi_sources} base/clock.c base/error.c base/thread.c)
set_target_properties(tilerun_mpi PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(tilerun_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include .)
target_compile_definitions(tilerun_mpi PRIVATE TILERUN_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilerun_mpi PRIVATE MPI::MPI_C Threads::Threads)
target_link_options(tilerun_mpi PRIVATE LINKER:--no-undefined)
# An MPI outside the system's folders must still be found after installing.
set_target_properties(tilerun_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(tilerun tilerun_mpi)

include(GNUInstallDirs)
install(TARGETS tilerun_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
