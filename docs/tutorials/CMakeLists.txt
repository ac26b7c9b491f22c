# The tutorials build with Weft's tests, or on their own against an installed Weft.
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(weft_tutorials LANGUAGES C CXX)
  find_package(weft REQUIRED)
  enable_testing()
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

# Each tutorial is a program that checks its own result.
file(GLOB tutorials CONFIGURE_DEPENDS [0-9][0-9]_*.cpp)
foreach(source IN LISTS tutorials)
  cmake_path(GET source STEM name)
  add_executable(tutorial_${name} ${source})
  target_compile_options(tutorial_${name} PRIVATE -O0)
  target_link_libraries(tutorial_${name} PRIVATE weft::weft)
  add_test(NAME tutorial_${name} COMMAND tutorial_${name})
  set_tests_properties(tutorial_${name} PROPERTIES TIMEOUT 300 LABELS tutorial)
endforeach()

weft_add_plugin(min_max SOURCES plugin/min_max.cpp)
add_dependencies(tutorial_07_plugin min_max)
target_compile_definitions(tutorial_07_plugin PRIVATE MIN_MAX_PLUGIN="$<TARGET_FILE:min_max>"
                           MIN_MAX_MODEL="${CMAKE_CURRENT_SOURCE_DIR}/plugin/model/model.onnx")

add_subdirectory(tuning)
