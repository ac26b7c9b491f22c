weft_layer(exporter USES graph)
target_include_directories(weft_exporter PRIVATE ${PROJECT_SOURCE_DIR}/aot/include ${XXHASH_INCLUDE_DIR})
