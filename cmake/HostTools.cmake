# When a project that cross-compiles adds Weft's sources, the compiler is built for the host, on the side.
include(ExternalProject)

set(WEFT_HOST_CMAKE_ARGS "" CACHE STRING "Further CMake arguments for the build of Weft for the host")
set(host ${PROJECT_BINARY_DIR}/host)
# A cross environment may export its compilers, which the host's build must not see.
set(host_cmake ${CMAKE_COMMAND} -E env --unset=CC --unset=CXX --unset=CMAKE_TOOLCHAIN_FILE ${CMAKE_COMMAND})
find_program(WEFT_HOST_CXX_COMPILER NAMES c++ g++ clang++ REQUIRED NO_CMAKE_FIND_ROOT_PATH)

ExternalProject_Add(weft_host
  SOURCE_DIR ${PROJECT_SOURCE_DIR}
  BINARY_DIR ${host}
  CONFIGURE_COMMAND ${host_cmake} -S <SOURCE_DIR> -B <BINARY_DIR> -G ${CMAKE_GENERATOR}
                    -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_CXX_COMPILER=${WEFT_HOST_CXX_COMPILER}
                    -DCMAKE_BUILD_TYPE=Release -DWEFT_BUILD_TESTS=OFF
                    -DWEFT_DOWNLOAD_WHEELS=${WEFT_DOWNLOAD_WHEELS} ${WEFT_HOST_CMAKE_ARGS}
  BUILD_COMMAND ${CMAKE_COMMAND} --build <BINARY_DIR> --target weft_cli
  BUILD_ALWAYS ON
  BUILD_BYPRODUCTS ${host}/bin/weft ${host}/lib/libweft.so
  INSTALL_COMMAND "")

file(GLOB headers ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/*/include)
add_library(weft::weft SHARED IMPORTED GLOBAL)
set_target_properties(weft::weft PROPERTIES
  IMPORTED_LOCATION ${host}/lib/libweft.so INTERFACE_INCLUDE_DIRECTORIES "${headers}")
add_executable(weft::cli IMPORTED GLOBAL)
set_target_properties(weft::cli PROPERTIES IMPORTED_LOCATION ${host}/bin/weft)
add_dependencies(weft::weft weft_host)
add_dependencies(weft::cli weft_host)
