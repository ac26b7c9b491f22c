weft_layer(recipes USES operators schedules INSTALLED_HEADERS_ONLY)
