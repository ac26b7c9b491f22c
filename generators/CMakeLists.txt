weft_layer(generators USES schedules LIBRARIES Halide::Halide)
