weft_layer(schedules USES operators LIBRARIES nlohmann_json::nlohmann_json)
