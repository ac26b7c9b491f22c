weft_layer(exporter USES graph LIBRARIES nlohmann_json::nlohmann_json)
target_include_directories(weft_exporter PRIVATE ${PROJECT_SOURCE_DIR}/runtime/c_api/include ${XXHASH_INCLUDE_DIR})
