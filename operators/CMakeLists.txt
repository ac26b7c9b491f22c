weft_layer(operators USES dsl)
