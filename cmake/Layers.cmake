# How Weft's own targets are built.

# Warnings for Weft's own code. They are private, so a consumer never inherits them.
function(weft_own_code target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
endfunction()

# The headers that layers share, and that are not installed. The command, tests and benchmarks use them too.
add_library(weft_internal INTERFACE)

# Makes the current folder the target weft_<name> and a part of libweft. It sees the headers of the layer in
# USES and of those below that, and no others, so a dependency that points the wrong way does not compile.
function(weft_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "USES" "LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  set(headers $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  set(internal $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/internal>)

  add_library(weft_${name} OBJECT ${sources})
  weft_own_code(weft_${name})
  target_include_directories(weft_${name} PUBLIC ${headers} ${internal} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(weft_${name} PRIVATE fmt::fmt ${layer_LIBRARIES})
  if(layer_USES)
    target_link_libraries(weft_${name} PUBLIC weft_${layer_USES})
  endif()

  target_include_directories(weft PUBLIC ${headers})
  target_include_directories(weft_internal INTERFACE ${internal})
  if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/include)
    set_property(GLOBAL APPEND PROPERTY WEFT_HEADER_FOLDERS ${CMAKE_CURRENT_SOURCE_DIR}/include)
  endif()
  target_link_libraries(weft PRIVATE $<BUILD_LOCAL_INTERFACE:weft_${name}>)
endfunction()
