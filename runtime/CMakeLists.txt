weft_layer(runtime LIBRARIES Threads::Threads)
