# The Python package. Under pip it is installed into a wheel. Otherwise it is built, if Python's
# headers and NumPy are found, so that PYTHONPATH=BUILD/python uses it in place.
if(TILERUN_MINIMAL AND NOT SKBUILD AND NOT Python_EXECUTABLE) # unless it is asked for
  return()
endif()

if(NOT Python_EXECUTABLE AND DEFINED ENV{VENV})
  get_filename_component(venv "$ENV{VENV}" ABSOLUTE BASE_DIR ${PROJECT_SOURCE_DIR})
  if(NOT EXISTS ${venv}/bin/python)
    return()
  endif()
  set(Python_EXECUTABLE ${venv}/bin/python)
endif()
set(need QUIET)
if(SKBUILD)
  set(need REQUIRED)
endif()
find_package(Python 3.10 ${need} COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_FOUND)
  message(STATUS "The Python package is left out: it needs Python's headers and NumPy")
  return()
endif()

file(GLOB native_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/native/*.c)
Python_add_library(tilerun_python MODULE WITH_SOABI ${native_sources})
target_link_libraries(tilerun_python PRIVATE tilerun Python::NumPy ${CMAKE_DL_LIBS})
target_compile_options(tilerun_python PRIVATE -fno-plt)
get_target_property(library_uses_lto tilerun INTERPROCEDURAL_OPTIMIZATION)
set_target_properties(tilerun_python PROPERTIES
  OUTPUT_NAME _native
  C_VISIBILITY_PRESET hidden
  INTERPROCEDURAL_OPTIMIZATION ${library_uses_lto}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/tilerun
  INSTALL_RPATH $ORIGIN/lib)
add_dependencies(tilerun_python tilerun_command tilerun_scene)
if(SKBUILD AND TARGET tilerun_cuda)
  add_dependencies(tilerun_python tilerun_cuda)
endif()

if(SKBUILD)
  include(${CMAKE_CURRENT_LIST_DIR}/Wheel.cmake)
  return()
endif()

# Links give the build tree the layout of an installed package.
function(link_into_package name target)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/tilerun)
  file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/python/${name} SYMBOLIC)
endfunction()
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_LIST_DIR}
  ${CMAKE_CURRENT_LIST_DIR}/*.py ${CMAKE_CURRENT_LIST_DIR}/tilerun/*.*)
foreach(module ${modules})
  link_into_package(${module} ${CMAKE_CURRENT_LIST_DIR}/${module})
endforeach()
link_into_package(tilerun/scene ${CMAKE_CURRENT_LIST_DIR}/tilerun/scene)
link_into_package(tilerun/simpler ${PROJECT_SOURCE_DIR}/interop/simpler)
link_into_package(tilerun/bin ${PROJECT_BINARY_DIR}/bin)
link_into_package(tilerun/lib ${PROJECT_BINARY_DIR}/lib)
link_into_package(tilerun/include ${PROJECT_SOURCE_DIR}/include)

# One test for each folder of pytest files. A sanitized library needs a sanitized interpreter.
if(TILERUN_TESTS AND NOT TILERUN_SANITIZE)
  file(GLOB folders CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/*/test_*.py)
  list(TRANSFORM folders REPLACE "/[^/]*$" "")
  list(REMOVE_DUPLICATES folders)
  foreach(folder ${folders})
    get_filename_component(name ${folder} NAME)
    add_test(NAME python_${name}
      COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider -p pytest_tilerun ${folder})
    set_property(TEST python_${name} PROPERTY TIMEOUT 600)
    set_property(TEST python_${name} PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python
      TILERUN_BUILD=${PROJECT_BINARY_DIR} TILERUN_CACHE=${PROJECT_BINARY_DIR}/python/cache)
  endforeach()
endif()
