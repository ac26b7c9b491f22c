cmake_minimum_required(VERSION 3.22)
project(compatibility LANGUAGES C CXX)
find_package(weft 0.2 REQUIRED)
enable_testing()

weft_add_plugin(operators SOURCES operators.cpp)
weft_add_kernel(slope PLUGINS operators OPERATOR square SIZES n=100 GRADIENT x)
weft_add_model(offset MODEL offset.onnx SIZES rows=8)
weft_add_model(running MODEL offset.onnx SHAPES x=1x4 STATE y=x)

add_executable(interface interface.c)
set_target_properties(interface PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(interface PRIVATE slope offset running weft::aot)
add_test(NAME interface COMMAND interface ${offset_WEIGHTS})

add_executable(api api.cpp)
target_link_libraries(api PRIVATE weft::weft)
add_test(NAME api COMMAND api WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_test(NAME flags COMMAND bash ${PROJECT_SOURCE_DIR}/flags.sh $<TARGET_FILE:weft::cli> $<TARGET_FILE:operators>)
