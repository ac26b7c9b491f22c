weft_layer(plugins USES onnx LIBRARIES ${CMAKE_DL_LIBS})
