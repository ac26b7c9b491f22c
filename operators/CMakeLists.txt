weft_layer(operators USES dsl INSTALLED_HEADERS_ONLY)
