# This runtime ships as source, in share/weft, so that a program's own compiler builds it for any processor.
set(share ${PROJECT_BINARY_DIR}/share/weft)

file(GLOB_RECURSE shipped CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.cpp *.h *.hpp)
foreach(part allocate cpu_quota)
  list(APPEND shipped runtime/${part}.cpp runtime/internal/weft/runtime/${part}.h)
endforeach()
foreach(part arena thread_pool)
  list(APPEND shipped runtime/${part}.cpp runtime/${part}.h)
endforeach()
foreach(part context cpu dtype)
  list(APPEND shipped runtime/${part}.cpp runtime/include/weft/runtime/${part}.h)
endforeach()
foreach(part buffer error limits)
  list(APPEND shipped runtime/include/weft/runtime/${part}.h)
endforeach()
foreach(file IN LISTS shipped)
  configure_file(${PROJECT_SOURCE_DIR}/${file} ${share}/${file} COPYONLY)
endforeach()
# Generated code needs this header too, so it goes with the public ones.
set(abi include/weft/runtime/kernel_abi.h)
configure_file(${PROJECT_SOURCE_DIR}/runtime/${abi} ${share}/aot/${abi} COPYONLY)
configure_file(${XXHASH_INCLUDE_DIR}/xxhash.h ${share}/xxhash/xxhash.h COPYONLY)

_weft_add_runtime(${share})

if(WEFT_BUILD_TESTS)
  # Never built. It puts the originals before clang-tidy and editors.
  add_library(weft_aot_sources OBJECT EXCLUDE_FROM_ALL whole.cpp)
  weft_own_code(weft_aot_sources)
  target_include_directories(weft_aot_sources PRIVATE include ../runtime/include ../runtime/internal
                             ${XXHASH_INCLUDE_DIR})
endif()
