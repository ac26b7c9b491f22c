# Halide, ONNX's schema and DLPack's header come from Python wheels.
option(WEFT_DOWNLOAD_WHEELS "Fetch missing wheels into the build folder with pip" ON)

# Sets `variable` to the folder of a package: the one that the python3 on the PATH has, or else the pinned one,
# fetched now. `setting` is the cache variable with which a user avoids both. MODULE is the name to import, if that differs.
function(weft_find_wheel package variable setting)
  cmake_parse_arguments(wheel "" MODULE "" ${ARGN})
  if(NOT wheel_MODULE)
    set(wheel_MODULE ${package})
  endif()
  set(python ${Python_EXECUTABLE})
  if(NOT python)
    unset(python)
    find_program(python python3 NO_CACHE)
  endif()
  execute_process(
    COMMAND ${python} -c "import importlib.util as u; print(u.find_spec('${wheel_MODULE}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  file(STRINGS ${PROJECT_SOURCE_DIR}/tools/requirements/tools.txt pinned REGEX "^${package}==")
  if(NOT folder)
    set(folder ${PROJECT_BINARY_DIR}/wheels/${package}/${wheel_MODULE})
    if(WEFT_DOWNLOAD_WHEELS AND NOT EXISTS ${folder})
      message(STATUS "Fetching ${pinned}")
      execute_process(
        COMMAND ${python} -m pip install --quiet --no-deps --target ${PROJECT_BINARY_DIR}/wheels/${package} ${pinned})
    endif()
  endif()
  if(NOT EXISTS ${folder})
    message(FATAL_ERROR "Weft needs ${package}. Run `pip install ${pinned}`, or set ${setting}.")
  endif()
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()
