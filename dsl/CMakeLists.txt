weft_layer(dsl USES runtime)
