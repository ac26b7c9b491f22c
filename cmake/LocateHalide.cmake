# Halide's makers publish it as a Python wheel. If the python3 on the PATH has that, point CMake at it.
block(SCOPE_FOR VARIABLES)
  find_program(python python3 NO_CACHE)
  if(python AND NOT Halide_DIR)
    execute_process(
      COMMAND ${python} -c "import halide; print(halide.install_dir())"
      OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    foreach(package Halide HalideHelpers)
      if(wheel AND EXISTS "${wheel}/lib64/cmake/${package}")
        set(${package}_DIR "${wheel}/lib64/cmake/${package}" CACHE PATH "Where ${package}Config.cmake is" FORCE)
      endif()
    endforeach()
  endif()
endblock()
