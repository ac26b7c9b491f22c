# Nothing here is built by default: `./dev bench` asks for it.
find_package(benchmark QUIET)
find_package(CLI11 QUIET)
set(onednn ${PROJECT_SOURCE_DIR}/.deps/onednn)
find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.hpp HINTS ${onednn}/include)
find_library(ONEDNN_LIBRARY dnnl HINTS ${onednn}/lib)
find_library(ONEDNN_OPENMP_LIBRARY gomp HINTS ${onednn}/lib)

if(benchmark_FOUND AND CLI11_FOUND AND ONEDNN_INCLUDE_DIR AND ONEDNN_LIBRARY AND ONEDNN_OPENMP_LIBRARY)
  add_executable(kernels_bench kernels/kernels.cpp kernels/fma_peak.cpp kernels/onednn.cpp kernels/problems.cpp race.cpp)
  target_include_directories(kernels_bench PRIVATE .)
  weft_own_code(kernels_bench)
  # oneDNN may need a newer libstdc++ than the compiler's. It finds the one beside it when it is loaded.
  target_link_options(kernels_bench PRIVATE LINKER:--allow-shlib-undefined)
  set_source_files_properties(kernels/fma_peak.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
  target_compile_definitions(kernels_bench PRIVATE WEFT_BENCH_SHAPES="${CMAKE_CURRENT_SOURCE_DIR}/kernels/shapes")
  target_include_directories(kernels_bench SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_link_libraries(kernels_bench PRIVATE weft::weft weft_internal fmt::fmt benchmark::benchmark CLI11::CLI11
                                              ${ONEDNN_LIBRARY} ${ONEDNN_OPENMP_LIBRARY})
endif()

add_library(model_shim MODULE model_shim.cpp)
weft_own_code(model_shim)
target_link_libraries(model_shim PRIVATE weft::weft)

if(benchmark_FOUND AND CLI11_FOUND)
  add_executable(scripts_bench scripts/scripts.cpp scripts/script_cases.cpp race.cpp)
  weft_own_code(scripts_bench)
  set_source_files_properties(scripts/script_cases.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native")
  target_include_directories(scripts_bench PRIVATE . ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(scripts_bench PRIVATE weft::weft weft_internal fmt::fmt benchmark::benchmark CLI11::CLI11)
endif()

add_library(tuning_problems MODULE tuning_problems.cpp)
weft_own_code(tuning_problems)
target_link_libraries(tuning_problems PRIVATE weft::weft)

add_executable(demo demo/main.cpp demo/plain.cpp)
weft_own_code(demo)
set_source_files_properties(demo/plain.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-ffast-math")
target_link_libraries(demo PRIVATE weft::weft weft_internal fmt::fmt)
