weft_layer(generators USES schedules LIBRARIES Halide::Halide ${CMAKE_DL_LIBS})
