weft_layer(exporter USES graph)
target_include_directories(weft_exporter PRIVATE ${PROJECT_SOURCE_DIR}/runtime/c_api/include ${XXHASH_INCLUDE_DIR})
