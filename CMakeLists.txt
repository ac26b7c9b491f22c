cmake_minimum_required(VERSION 3.28)
project(weft VERSION 0.1.0 LANGUAGES C CXX)

option(WEFT_BUILD_TESTS "Build the tests and tutorials" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Layers.cmake)
include(cmake/LocateHalide.cmake)
include(cmake/WeftPlugin.cmake)

find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_package(Threads REQUIRED)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Halide 21 REQUIRED COMPONENTS shared)

# One shared library holds every layer, so that a program and its plugins see the same registries.
add_library(weft SHARED)
add_library(weft::weft ALIAS weft)
target_compile_features(weft PUBLIC cxx_std_20)
# The kernel cache tells one build from another by this.
target_link_options(weft PRIVATE LINKER:--build-id)
target_include_directories(weft PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

add_subdirectory(runtime)
add_subdirectory(dsl)
add_subdirectory(operators)
add_subdirectory(schedules)
add_subdirectory(generators)
add_subdirectory(graph)
add_subdirectory(cli)

if(WEFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(docs/tutorials)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()
