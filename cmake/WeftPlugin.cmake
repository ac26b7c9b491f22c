# weft_add_plugin(name SOURCES file...) builds lib<name>.so, for `weft --plugin` and weft::load_plugin.
function(weft_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 plugin "" "" "SOURCES")
  if(plugin_UNPARSED_ARGUMENTS OR NOT plugin_SOURCES)
    message(FATAL_ERROR "weft_add_plugin takes a name and then SOURCES, but was given: ${ARGV}")
  endif()
  add_library(${name} MODULE ${plugin_SOURCES})
  target_link_libraries(${name} PRIVATE weft::weft)
endfunction()
