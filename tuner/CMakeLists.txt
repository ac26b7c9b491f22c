weft_layer(tuner USES graph)
