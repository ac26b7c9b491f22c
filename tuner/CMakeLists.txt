weft_layer(tuner USES graph LIBRARIES nlohmann_json::nlohmann_json)
