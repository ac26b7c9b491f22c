option(WEFT_FUZZ "Build the fuzzer, which needs Clang and a sanitizer" OFF)

set(aot ${PROJECT_SOURCE_DIR}/runtime/c_api)
add_library(fuzzed_readers OBJECT readers.cpp ${aot}/calls.cpp ${aot}/weights_file.cpp)
weft_own_code(fuzzed_readers)
target_include_directories(fuzzed_readers PUBLIC .. PRIVATE ${aot} ${aot}/include)
target_include_directories(fuzzed_readers SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(fuzzed_readers PRIVATE WEFT_TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
target_compile_options(fuzzed_readers PRIVATE -O0)
target_link_libraries(fuzzed_readers PUBLIC weft::weft weft_internal fmt::fmt)

# It links only with WEFT_FUZZ. Without, it is there for clang-tidy and editors.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp model_mutator.cpp)
weft_own_code(fuzzer)
target_link_libraries(fuzzer PRIVATE fuzzed_readers weft_onnx_proto)

if(WEFT_FUZZ)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  # libFuzzer steers by the coverage of the layers that read and check input.
  foreach(part weft_runtime weft_operators weft_schedules weft_graph weft_onnx fuzzed_readers)
    target_compile_options(${part} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()

add_library(checks OBJECT checks.cpp)
weft_own_code(checks)
target_include_directories(checks PUBLIC ..)
target_compile_options(checks PUBLIC -O0)
target_link_libraries(checks PUBLIC weft_runtime fmt::fmt)

add_executable(guarded_check guarded_check.cpp)
weft_own_code(guarded_check)
target_link_libraries(guarded_check PRIVATE checks weft::weft weft_internal)

add_library(model_runtime SHARED EXCLUDE_FROM_ALL ${aot}/calls.cpp ${aot}/model_calls.cpp ${aot}/weights_file.cpp)
weft_own_code(model_runtime)
target_include_directories(model_runtime PUBLIC ${aot} ${aot}/include)
target_include_directories(model_runtime SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(model_runtime PRIVATE weft_runtime)

add_executable(compiled_check EXCLUDE_FROM_ALL compiled_check.cpp)
weft_own_code(compiled_check)
target_link_libraries(compiled_check PRIVATE checks model_runtime ${CMAKE_DL_LIBS})
set_target_properties(guarded_check compiled_check PROPERTIES ENABLE_EXPORTS ON)
