find_package(GTest REQUIRED)
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

# One program for each folder that has tests.
file(GLOB_RECURSE all_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(TRANSFORM all_tests REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)

foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/cli/plugins/")
  add_executable(${folder}_tests ${sources})
  weft_own_code(${folder}_tests)
  # Test bodies run once, so optimizing them only lengthens the build.
  target_compile_options(${folder}_tests PRIVATE -O0)
  target_include_directories(${folder}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${folder}_tests PRIVATE weft::weft weft_internal fmt::fmt GTest::gmock GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_tests WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  # Sanitizers make the longest take five times as long.
  set_tests_properties(${folder} PROPERTIES TIMEOUT 1800 ENVIRONMENT XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()

# The longest start first.
set_tests_properties(gradients schedules PROPERTIES COST 2000)

if(WEFT_INSTALL)
  if(NOT DLPACK_INCLUDE_DIR)
    weft_find_wheel(apache-tvm-ffi wheel DLPACK_INCLUDE_DIR MODULE tvm_ffi)
    set(DLPACK_INCLUDE_DIR ${wheel}/include)
  endif()
  add_test(NAME aot COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/exporter/aot_test.py)
  set_tests_properties(aot PROPERTIES
    TIMEOUT 900 COST 1000 ENVIRONMENT "WEFT_BUILD=${PROJECT_BINARY_DIR};DLPACK_INCLUDE_DIR=${DLPACK_INCLUDE_DIR}")
endif()

if(WEFT_INSTALL)
  add_subdirectory(compatibility)
  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/compatibility/installed)
  add_test(NAME installed_tutorials
           COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${prefix}/share/doc/weft/docs/tutorials
                   ${CMAKE_CURRENT_BINARY_DIR}/installed_tutorials --build-generator ${CMAKE_GENERATOR} --build-noclean
                   --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                   "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
                   --test-command ${CMAKE_CTEST_COMMAND} --output-on-failure --no-tests=error)
  set_tests_properties(installed_tutorials PROPERTIES FIXTURES_REQUIRED installed TIMEOUT 900 COST 400)
  add_test(NAME halide_example
           COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${prefix}/share/weft/examples/halide
                   ${CMAKE_CURRENT_BINARY_DIR}/halide_example --build-generator ${CMAKE_GENERATOR} --build-noclean
                   --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                   "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
                   --test-command ${CMAKE_CTEST_COMMAND} --output-on-failure --no-tests=error)
  set_tests_properties(halide_example PROPERTIES FIXTURES_REQUIRED installed TIMEOUT 900 COST 300)
  add_test(NAME manual COMMAND Python3::Interpreter -B -m tests.manual.manual_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(manual PROPERTIES
    TIMEOUT 900 COST 500 ENVIRONMENT "WEFT_BUILD=${PROJECT_BINARY_DIR};HALIDE_INCLUDE_DIR=${Halide_DIR}/../../../include")
endif()

# Mistakes in a script that the C++ compiler is made to catch.
function(add_slip_test slip message)
  add_test(NAME slip_${slip}
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -D${slip} -I${PROJECT_SOURCE_DIR}/dsl/include
                   -I${PROJECT_SOURCE_DIR}/runtime/include -x c++ ${CMAKE_CURRENT_SOURCE_DIR}/dsl/script/slips.inc)
  set_tests_properties(slip_${slip} PROPERTIES PASS_REGULAR_EXPRESSION "${message}")
endfunction()
add_slip_test(native_if "error: [^\n]*cannot steer C")
add_slip_test(native_while "error: [^\n]*cannot steer C")
add_slip_test(store_to_input "error: [^\n]*a Tensor is read-only")
add_slip_test(returns_input "error: [^\n]*a script must return its outputs")

# The command's tests run it, with the tutorial's plugin, one of their own, and one that claims another version.
weft_add_plugin(registered_plugin SOURCES cli/plugins/registered.cpp)
weft_own_code(registered_plugin)
add_library(stale_plugin MODULE cli/plugins/stale.c)
weft_add_plugin(refusing_pass SOURCES cli/plugins/refusing_pass.cpp)
weft_own_code(refusing_pass)
add_dependencies(cli_tests weft_cli min_max refusing_pass registered_plugin stale_plugin)
target_link_libraries(cli_tests PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(cli_tests PRIVATE WEFT_COMMAND="$<TARGET_FILE:weft_cli>"
                           REGISTERED_PLUGIN="$<TARGET_FILE:registered_plugin>"
                           REFUSING_PLUGIN="$<TARGET_FILE:refusing_pass>"
                           MIN_MAX_PLUGIN="$<TARGET_FILE:min_max>" STALE_PLUGIN="$<TARGET_FILE:stale_plugin>")

add_test(NAME cli_images COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/cli/image_test.py)
set(command_tests cli_images)
foreach(topic numbers transformers control signals)
  add_test(NAME onnx_${topic} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/frontends/onnx/${topic}_test.py)
  list(APPEND command_tests onnx_${topic})
endforeach()
set_tests_properties(${command_tests} PROPERTIES TIMEOUT 900 ENVIRONMENT "WEFT_COMMAND=$<TARGET_FILE:weft_cli>")

find_package(benchmark REQUIRED)
target_link_libraries(tuner_tests PRIVATE benchmark::benchmark)
target_link_libraries(generators_tests PRIVATE Halide::Halide)

# The operators that other tests draw, and those of the benchmark, go through Halide too.
target_sources(halide_tests PRIVATE schedules/sample_operators.cpp schedules/planner/random_operator.cpp
               schedules/script/random_script.cpp schedules/script/random_directives.cpp ../bench/operators/definitions.cpp)
target_sources(gradients_tests PRIVATE schedules/planner/random_operator.cpp schedules/script/random_script.cpp
               schedules/script/random_directives.cpp ../bench/operators/definitions.cpp ../bench/scripts/definitions.cpp)
target_link_libraries(halide_tests PRIVATE Halide::Halide)
target_compile_definitions(halide_tests PRIVATE CXX_COMPILER="${CMAKE_CXX_COMPILER}" HALIDE_PREFIX="${Halide_DIR}/../../.."
                           HALIDE_LIBRARIES="$<TARGET_FILE_DIR:Halide::Halide>")

# PoCL and Halide's OpenCL runtime keep memory where LeakSanitizer cannot see it, so their test runs apart.
set_property(TEST halide APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-GpuSchedules.RunOnOpenCl)
add_test(NAME halide_opencl COMMAND halide_tests --gtest_filter=GpuSchedules.RunOnOpenCl)
set_tests_properties(halide_opencl PROPERTIES
  TIMEOUT 900 ENVIRONMENT "XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache;LSAN_OPTIONS=detect_leaks=0")

# Never built. It puts the examples' C++ before clang-tidy.
add_library(example_sources OBJECT EXCLUDE_FROM_ALL ../examples/app/operators.cpp ../examples/halide/blur_plugin.cpp
            ../examples/halide/runs_generator.cpp ../docs/tutorials/hosts/add_norm.cpp python/project/operators.cpp)
target_link_libraries(example_sources PRIVATE weft::weft Halide::Halide)

add_subdirectory(fuzz)
add_subdirectory(faults)
