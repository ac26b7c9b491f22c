# isl ships no CMake package.
find_path(ISL_INCLUDE_DIR isl/set.h REQUIRED)
find_library(ISL_LIBRARY isl REQUIRED)

weft_layer(schedules USES dsl LIBRARIES nlohmann_json::nlohmann_json ${ISL_LIBRARY})
target_include_directories(weft_schedules SYSTEM PRIVATE ${ISL_INCLUDE_DIR})
