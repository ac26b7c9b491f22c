cmake_minimum_required(VERSION 3.22)
project(app LANGUAGES C CXX)

set(WEFT_GIT_URL "" CACHE STRING "Build Weft from this repository, in place of using an installed one")
set(WEFT_GIT_TAG main CACHE STRING "The branch, tag or commit of that repository")
if(WEFT_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY "${WEFT_GIT_URL}" GIT_TAG ${WEFT_GIT_TAG})
  FetchContent_MakeAvailable(weft)
else()
  find_package(weft 0.2 REQUIRED)
endif()

weft_add_model(edges MODEL edges.onnx SHAPES image=1x1x6x8)
weft_add_kernel(find_peaks SOURCES operators.cpp OPERATOR find_peaks PARAMS threshold=1.5)

add_executable(app main.c)
target_link_libraries(app PRIVATE edges find_peaks)
target_compile_definitions(app PRIVATE WEIGHTS="${edges_WEIGHTS}")
