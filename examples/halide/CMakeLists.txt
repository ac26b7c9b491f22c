cmake_minimum_required(VERSION 3.28)
project(halide_example LANGUAGES C CXX)
# With Clang, CMake would otherwise need clang-scan-deps.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(weft 0.2 REQUIRED)
find_package(Halide 21 REQUIRED)

# A Halide Generator that calls a Weft script.
add_halide_generator(generators SOURCES runs_generator.cpp LINK_LIBRARIES weft::weft)
add_halide_library(longest_runs FROM generators)

# An ONNX model with a node that is written in Halide.
weft_add_plugin(blur_plugin SOURCES blur_plugin.cpp)
target_link_libraries(blur_plugin PRIVATE Halide::Halide)
weft_add_model(soften MODEL soften.onnx PLUGINS blur_plugin)

# It runs both, and links neither compiler.
add_executable(app main.cpp)
target_link_libraries(app PRIVATE longest_runs soften Halide::Runtime)
target_compile_definitions(app PRIVATE WEIGHTS="${soften_WEIGHTS}")

enable_testing()
add_test(NAME app COMMAND app)
set_tests_properties(app PROPERTIES PASS_REGULAR_EXPRESSION "^softened: 0 1 2 3 2 1 0 0\nlongest runs: 5 3\n$")
add_test(NAME no_compiler COMMAND ldd $<TARGET_FILE:app>)
set_tests_properties(no_compiler PROPERTIES FAIL_REGULAR_EXPRESSION "libweft|libHalide")
