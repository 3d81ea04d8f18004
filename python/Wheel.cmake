# What a wheel needs beyond cmake/Install.cmake, whose folders pyproject.toml puts in the package.
install(TARGETS tilerun_python DESTINATION tilerun)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/pytest_tilerun.py ${CMAKE_CURRENT_LIST_DIR}/_tilerun_command.py
  DESTINATION .)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/interop/simpler/python DESTINATION tilerun/simpler
  PATTERN __pycache__ EXCLUDE)
set_target_properties(tilerun PROPERTIES VERSION 0 INSTALL_RPATH $ORIGIN)

# The MPI module is not searched for libraries: it must use the MPI that mpirun belongs to.
install(CODE [[
  set(lib "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/tilerun/lib")

  # The scene runner expects the layout of interop/simpler.
  file(RENAME "${lib}/../include/tilerun/simpler" "${lib}/../simpler/include")

  # A wheel cannot hold a link, and two copies of the library must never load.
  file(REMOVE "${lib}/libtilerun.so")
  file(WRITE "${lib}/libtilerun.so" "INPUT(libtilerun.so.0)\n")

  file(GET_RUNTIME_DEPENDENCIES RESOLVED_DEPENDENCIES_VAR needed
    EXECUTABLES "$<TARGET_FILE:tilerun_command>" LIBRARIES "$<TARGET_FILE:tilerun>"
    POST_EXCLUDE_REGEXES "/(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|tilerun))\\.so[.0-9]*$")
  foreach(library ${needed})
    get_filename_component(name "${library}" NAME)
    file(REAL_PATH "${library}" real)
    configure_file("${real}" "${lib}/${name}" COPYONLY)
  endforeach()
]])
