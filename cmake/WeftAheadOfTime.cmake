# weft_add_kernel, weft_add_model and their runtime. docs/aot-kernels.md and docs/aot-models.md describe them.
# They need the targets weft::cli and weft::weft, which are built for the host even when cross-compiling.
include_guard(GLOBAL)
cmake_policy(VERSION 3.22...3.28)

# These are macros because a language can be enabled only at file scope.
macro(weft_add_kernel)
  _weft_enable_languages()
  _weft_add_kernel(${ARGV})
endmacro()

macro(weft_add_model)
  _weft_enable_languages()
  _weft_add_model(${ARGV})
endmacro()

macro(_weft_enable_languages)
  if(NOT CMAKE_C_COMPILER_LOADED OR NOT CMAKE_CXX_COMPILER_LOADED)
    enable_language(C CXX)
  endif()
endmacro()

# Makes weft::aot from the sources in `share`, with the project's own compiler and so for its own processor.
function(_weft_add_runtime share)
  if(TARGET weft_aot)
    return()
  endif()
  add_library(weft_aot STATIC EXCLUDE_FROM_ALL ${share}/aot/whole.cpp)
  add_library(weft::aot ALIAS weft_aot)
  set_target_properties(weft_aot PROPERTIES
    CXX_STANDARD 20 CXX_VISIBILITY_PRESET hidden CXX_SCAN_FOR_MODULES OFF POSITION_INDEPENDENT_CODE ON)
  target_compile_options(weft_aot PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
  target_include_directories(weft_aot PUBLIC ${share}/aot/include)
  target_include_directories(weft_aot PRIVATE ${share}/runtime/include ${share}/xxhash)
  target_link_libraries(weft_aot PUBLIC -pthread m)
endfunction()

# Parses the arguments of `caller` into arg_*. A mistyped keyword would pass for a value of the list before
# it, so any other word in capitals is refused.
macro(_weft_parse caller single lists)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "${single}" "${lists}")
  set(stray ${arg_UNPARSED_ARGUMENTS})
  foreach(keyword ${lists})
    set(words ${arg_${keyword}})
    list(FILTER words INCLUDE REGEX "^[A-Z_]+$")
    list(APPEND stray ${words})
  endforeach()
  string(REPLACE ";" ", " keywords "${single};${lists}")
  if(NOT "${stray}" STREQUAL "")
    list(GET stray 0 word)
    message(FATAL_ERROR "${caller}(${name}): '${word}' is not a keyword. The keywords are ${keywords}.")
  elseif(arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "${caller}(${name}): ${arg_KEYWORDS_MISSING_VALUES} needs a value.")
  elseif(name MATCHES "^[A-Z_]+$" AND keywords MATCHES "${name}")
    message(FATAL_ERROR "${caller}: the first argument is the library's name, not the keyword ${name}.")
  endif()
  set(flags)
  set(depends)
endmacro()

# Adds `flag` and a value to the caller's `flags`, once for each value.
macro(_weft_pass flag)
  foreach(value IN ITEMS ${ARGN})
    list(APPEND flags "${flag}=${value}")
  endforeach()
endmacro()

# The same for a file, which joins `depends`. An empty flag stands for a positional argument.
macro(_weft_pass_file flag variable)
  if(DEFINED ${variable})
    cmake_path(ABSOLUTE_PATH ${variable} NORMALIZE OUTPUT_VARIABLE path)
    list(APPEND flags ${flag} "${path}")
    list(APPEND depends "${path}")
  endif()
endmacro()

# Builds `sources` into a plugin for the weft command. Libraries with the same sources share one.
function(_weft_add_plugin sources file_variable target_variable)
  set(paths)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    list(APPEND paths "${source}")
  endforeach()
  string(MD5 id "${paths}")
  string(SUBSTRING ${id} 0 8 id)
  set(target weft_plugin_${id})
  set(folder ${CMAKE_BINARY_DIR}/${target})
  set(${file_variable} ${folder}/plugin.so PARENT_SCOPE)
  set(${target_variable} ${target} PARENT_SCOPE)
  if(TARGET ${target})
    return()
  endif()
  # Messages in generated code name source files, and must not depend on where the project is.
  set(options -fmacro-prefix-map=${CMAKE_SOURCE_DIR}/=)

  if(NOT CMAKE_CROSSCOMPILING)
    add_library(${target} MODULE EXCLUDE_FROM_ALL ${paths})
    set_target_properties(${target} PROPERTIES
      PREFIX "" OUTPUT_NAME plugin LIBRARY_OUTPUT_DIRECTORY "$<1:${folder}>")
    target_compile_options(${target} PRIVATE ${options})
    target_link_libraries(${target} PRIVATE weft::weft)
    return()
  endif()

  # A CMake project has one compiler, so the host's is run by hand.
  find_program(WEFT_HOST_CXX_COMPILER NAMES c++ g++ clang++ REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  file(MAKE_DIRECTORY ${folder})
  set(objects)
  foreach(source IN LISTS paths)
    list(LENGTH objects number)
    set(object ${folder}/${number}.o)
    list(APPEND objects ${object})
    add_custom_command(
      OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
      COMMAND ${WEFT_HOST_CXX_COMPILER} -std=c++20 -fPIC ${options} -MD -MF ${object}.d -c ${source} -o ${object}
              "-I$<JOIN:$<TARGET_PROPERTY:weft::weft,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
      COMMENT "Building ${source} for the host" COMMAND_EXPAND_LISTS VERBATIM)
  endforeach()
  add_custom_command(
    OUTPUT ${folder}/plugin.so DEPENDS ${objects}
    COMMAND ${WEFT_HOST_CXX_COMPILER} -shared ${objects} $<TARGET_FILE:weft::weft> -o ${folder}/plugin.so VERBATIM)
  add_custom_target(${target} DEPENDS ${folder}/plugin.so)
  add_dependencies(${target} weft::weft)
endfunction()

function(_weft_default_targets variable)
  if(NOT CMAKE_CROSSCOMPILING)
    set(${variable} host PARENT_SCOPE)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
    set(${variable} neon PARENT_SCOPE)
  else()
    set(${variable} sse4.1 avx2 avx512 PARENT_SCOPE)
  endif()
endfunction()

# Runs `weft compile` with the caller's `flags`, `depends` and arg_*, and makes the library `name` of what it
# writes. `extras` and `extras_per_target` are the endings of the files that are not part of the library.
function(_weft_add_library name extras extras_per_target)
  if(NOT arg_TARGETS)
    _weft_default_targets(arg_TARGETS)
  endif()
  list(JOIN arg_TARGETS , targets)
  _weft_pass(--target ${targets})
  _weft_pass(--threads ${arg_THREADS})
  _weft_pass(--shape ${arg_SHAPES})
  _weft_pass_file(--db arg_DB)
  if(arg_SOURCES)
    _weft_add_plugin("${arg_SOURCES}" plugin plugin_target)
    list(APPEND flags --plugin ${plugin})
    list(APPEND depends ${plugin_target} ${plugin})
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.weft)
  string(MAKE_C_IDENTIFIER ${name} stem)
  set(parts c h hpp)
  foreach(target IN LISTS arg_TARGETS)
    list(APPEND parts ${target}.o)
    foreach(ending IN LISTS extras_per_target)
      list(APPEND extras ${target}.${ending})
    endforeach()
  endforeach()
  list(TRANSFORM parts PREPEND ${folder}/${stem}.)
  list(TRANSFORM extras PREPEND ${folder}/${stem}.)

  # The command leaves unchanged files alone, so a new schedule recompiles nothing that includes the header.
  add_custom_command(
    OUTPUT ${folder}/stamp BYPRODUCTS ${parts} ${extras} DEPENDS weft::cli weft::weft ${depends}
    COMMAND $<TARGET_FILE:weft::cli> compile ${flags} --name ${stem} --no-archive --output-dir ${folder}
    COMMAND ${CMAKE_COMMAND} -E touch ${folder}/stamp
    COMMENT "Generating ${name}" VERBATIM)
  add_library(${name} STATIC ${folder}/stamp ${parts})
  set_target_properties(${name} PROPERTIES C_STANDARD 99 POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${folder}>)
  target_link_libraries(${name} PUBLIC weft::aot)
endfunction()

function(_weft_add_kernel name)
  _weft_parse(weft_add_kernel "OPERATOR;DB;THREADS" "SOURCES;SCHEDULE;PARAMS;SHAPES;TARGETS")
  if(NOT DEFINED arg_OPERATOR)
    message(FATAL_ERROR "weft_add_kernel(${name}): OPERATOR is missing. `weft ops` lists the built-in ones.")
  endif()
  _weft_pass(--op ${arg_OPERATOR})
  _weft_pass(--attr ${arg_PARAMS})
  foreach(schedule IN LISTS arg_SCHEDULE)
    if(schedule MATCHES "\\.json$")
      _weft_pass_file(--schedule schedule)
    else()
      _weft_pass(--schedule ${schedule})
    endif()
  endforeach()
  _weft_add_library(${name} "" "loops;s")
endfunction()

function(_weft_add_model name)
  _weft_parse(weft_add_model "MODEL;DB;THREADS" "SOURCES;SHAPES;TARGETS")
  if(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "weft_add_model(${name}): MODEL is missing.")
  endif()
  _weft_pass_file("" arg_MODEL)
  # Exporters put external weights in one of these.
  foreach(data "${path}.data" "${path}_data")
    if(EXISTS "${data}")
      list(APPEND depends "${data}")
    endif()
  endforeach()
  _weft_add_library(${name} weights "")
  string(MAKE_C_IDENTIFIER ${name} stem)
  set(${name}_WEIGHTS ${CMAKE_CURRENT_BINARY_DIR}/${name}.weft/${stem}.weights PARENT_SCOPE)
endfunction()
