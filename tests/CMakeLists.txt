find_package(GTest REQUIRED)

# One program for each folder that has tests.
file(GLOB_RECURSE all_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(TRANSFORM all_tests REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)

foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  weft_own_code(${folder}_tests)
  # Test bodies run once, so optimizing them only lengthens the build.
  target_compile_options(${folder}_tests PRIVATE -O0)
  target_include_directories(${folder}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${folder}_tests PRIVATE weft::weft fmt::fmt GTest::gmock GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_tests WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${folder} PROPERTIES TIMEOUT 900)
endforeach()
