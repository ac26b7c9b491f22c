weft_layer(graph USES generators recipes)
