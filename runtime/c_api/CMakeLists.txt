# The C interface ships as source, in share/weft, so that a program's own compiler builds it for any processor.
set(share ${PROJECT_BINARY_DIR}/share/weft)

# It takes along the runtime's headers and the sources that whole.cpp names.
file(GLOB_RECURSE shipped CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/runtime
     ${PROJECT_SOURCE_DIR}/runtime/*.h ${PROJECT_SOURCE_DIR}/runtime/execution/*.cpp *.cpp *.hpp *.py)
foreach(file IN LISTS shipped ITEMS core/dtype.cpp)
  configure_file(../${file} ${share}/runtime/${file} COPYONLY)
endforeach()
# Generated code needs these headers too, so they go with the public ones.
foreach(header include/weft/runtime/kernel_abi.h include/weft/runtime/executable.h)
  configure_file(../${header} ${share}/runtime/c_api/${header} COPYONLY)
endforeach()
configure_file(${PROJECT_SOURCE_DIR}/python/weft/_registration.py ${share}/runtime/c_api/hosts/registration.py COPYONLY)
configure_file(${XXHASH_INCLUDE_DIR}/xxhash.h ${share}/xxhash/xxhash.h COPYONLY)

_weft_add_runtime(${share})

if(WEFT_BUILD_TESTS)
  # Never built. It puts the originals before clang-tidy and editors.
  add_library(weft_aot_sources OBJECT EXCLUDE_FROM_ALL whole.cpp)
  weft_own_code(weft_aot_sources)
  target_include_directories(weft_aot_sources PRIVATE include ../include ../internal ${XXHASH_INCLUDE_DIR})
endif()
