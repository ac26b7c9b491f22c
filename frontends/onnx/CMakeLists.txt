find_package(Protobuf REQUIRED)

# The schema is the ONNX project's own.
block(SCOPE_FOR VARIABLES)
  if(NOT WEFT_ONNX_PROTO)
    weft_find_wheel(onnx wheel WEFT_ONNX_PROTO)
    find_file(WEFT_ONNX_PROTO onnx.proto PATHS ${wheel} NO_DEFAULT_PATH REQUIRED DOC "The ONNX schema")
  endif()
  # Under a package name of our own, it cannot clash with a program's other copy of ONNX.
  file(READ ${WEFT_ONNX_PROTO} schema)
  string(REPLACE "package onnx;" "package weft_onnx;" schema "${schema}")
  file(CONFIGURE OUTPUT weft_onnx.proto CONTENT "@schema@" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${WEFT_ONNX_PROTO})
endblock()

add_custom_command(
  OUTPUT weft_onnx.pb.cc weft_onnx.pb.h
  COMMAND protobuf::protoc --cpp_out=. weft_onnx.proto
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/weft_onnx.proto)
add_library(weft_onnx_proto STATIC weft_onnx.pb.cc)
target_include_directories(weft_onnx_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(weft_onnx_proto PUBLIC protobuf::libprotobuf-lite)
set_target_properties(weft_onnx_proto PROPERTIES CXX_VISIBILITY_PRESET hidden)

weft_layer(onnx USES graph LIBRARIES weft_onnx_proto)

# The bytes of ONNX's function bodies, as the elements of an array.
block(SCOPE_FOR VARIABLES)
  file(READ reader/standard_functions.onnx bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  file(CONFIGURE OUTPUT standard_functions.inc CONTENT "@bytes@" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS reader/standard_functions.onnx)
endblock()
