cmake_minimum_required(VERSION 3.22)
project(compatibility LANGUAGES C CXX)
find_package(weft 0.1 REQUIRED)
enable_testing()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(target neon)
else()
  set(target sse4.1)
endif()

weft_add_plugin(operators SOURCES operators.cpp)

set(layer PLUGINS operators OPERATOR layer PARAMS rows=12 TARGETS ${target} THREADS 1)
weft_add_kernel(plain ${layer})
weft_add_kernel(scheduled ${layer} SCHEDULE schedule.json)
weft_add_kernel(tuned ${layer} DB tuning.jsonl)
weft_add_kernel(square SOURCES square.cpp OPERATOR square SCHEDULE wide)
weft_add_kernel(product OPERATOR dense SHAPES x=2x3 w=3x2 TARGETS ${target})
weft_add_model(offset MODEL offset.onnx SHAPES x=2x4 TARGETS ${target} THREADS 1 DB tuning.jsonl)
weft_add_model(custom MODEL custom.onnx PLUGINS operators OPT_LEVEL 1 DISABLE_PASSES merge_common REQUIRE_PASSES fuse)
weft_add_model(from_sources MODEL offset.onnx SHAPES x=2x4 SOURCES square.cpp)

add_executable(interface interface.c)
set_target_properties(interface PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(interface PRIVATE plain scheduled tuned square product offset custom weft::aot)
add_test(NAME interface COMMAND interface ${PROJECT_SOURCE_DIR}/offset.weights ${custom_WEIGHTS})

add_executable(wrappers wrappers.cpp)
set_target_properties(wrappers PROPERTIES CXX_STANDARD 17)
target_link_libraries(wrappers PRIVATE square from_sources)
add_test(NAME wrappers COMMAND wrappers ${from_sources_WEIGHTS})

add_executable(api api.cpp)
target_link_libraries(api PRIVATE weft::weft)
add_test(NAME api COMMAND api $<TARGET_FILE:operators> WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_test(NAME flags COMMAND bash ${PROJECT_SOURCE_DIR}/flags.sh $<TARGET_FILE:weft::cli> $<TARGET_FILE:operators> ${target})

# The database holds the schedule of schedule.json, so both must give the same loops, and not the default ones.
add_test(NAME database_is_applied COMMAND cmp tuned.weft/tuned.${target}.loops scheduled.weft/scheduled.${target}.loops)
add_test(NAME schedule_is_applied COMMAND sh -c "cmp -s $0 $1; test $? = 1" plain.weft/plain.${target}.loops
                                          scheduled.weft/scheduled.${target}.loops)
