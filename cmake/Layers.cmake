# How Weft's own targets are built.

# Warnings for Weft's own code. They are private, so a consumer never inherits them.
function(weft_own_code target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
endfunction()

# The headers that layers share, and that are not installed. The command, tests and benchmarks use them too.
add_library(weft_internal INTERFACE)

# Makes the current folder the target weft_<name> and a part of libweft. It sees the headers of the layers in
# USES and of those below them, and no others, so a dependency that points the wrong way does not compile.
# With INSTALLED_HEADERS_ONLY it sees no more of them than a user does.
function(weft_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "INSTALLED_HEADERS_ONLY" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/runtime/c_api/(hosts/)?[^/]*$")
  add_library(weft_${name} OBJECT ${sources})
  weft_own_code(weft_${name})
  target_include_directories(weft_${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(weft_${name} PRIVATE fmt::fmt ${layer_LIBRARIES})
  target_link_libraries(weft PRIVATE $<BUILD_LOCAL_INTERFACE:weft_${name}>)

  foreach(folder include internal)
    add_library(weft_${name}_${folder} INTERFACE)
    target_include_directories(weft_${name}_${folder} INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
    foreach(lower IN LISTS layer_USES)
      target_link_libraries(weft_${name}_${folder} INTERFACE weft_${lower}_${folder})
    endforeach()
  endforeach()
  target_link_libraries(weft_${name} PUBLIC weft_${name}_include)
  if(NOT layer_INSTALLED_HEADERS_ONLY)
    target_link_libraries(weft_${name} PUBLIC weft_${name}_internal)
  endif()

  target_link_libraries(weft_internal INTERFACE weft_${name}_internal)
  if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(weft PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
    set_property(GLOBAL APPEND PROPERTY WEFT_HEADER_FOLDERS ${CMAKE_CURRENT_SOURCE_DIR}/include)
  endif()
endfunction()
