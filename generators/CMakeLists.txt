weft_layer(generators USES schedules LIBRARIES Halide::Halide ${CMAKE_DL_LIBS})
target_include_directories(weft_generators SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
