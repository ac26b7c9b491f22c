include_guard(GLOBAL)

# weft_add_plugin(name SOURCES file...) builds lib<name>.so, for `weft --plugin` and weft::load_plugin.
function(weft_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 plugin "" "" "SOURCES")
  if(plugin_UNPARSED_ARGUMENTS OR NOT plugin_SOURCES)
    message(FATAL_ERROR "weft_add_plugin takes a name and then SOURCES, but was given: ${ARGV}")
  endif()
  add_library(${name} MODULE ${plugin_SOURCES})
  _weft_plugin_options(options)
  target_compile_options(${name} PRIVATE ${options})
  target_link_libraries(${name} PRIVATE weft::weft)
  # CMake would otherwise ask GNU ld what it read. That does not escape spaces, so each build would link anew.
  set_target_properties(${name} PROPERTIES LINK_DEPENDS_NO_SHARED ON)
endfunction()

# A plugin only describes kernels, so optimizing it would more than double its build and gain nothing.
# Messages in generated code name source files, and must not depend on where the project is.
function(_weft_plugin_options variable)
  set(${variable} -O0 -fmacro-prefix-map=${CMAKE_SOURCE_DIR}/= PARENT_SCOPE)
endfunction()
