weft_layer(dsl USES runtime)

# Compiling a kernel, folding constants and the property tests spend their time in these.
file(GLOB hot_sources CONFIGURE_DEPENDS analysis/*.cpp interpreter/*.cpp ir/*.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)

# ThreadSanitizer keeps every distinct stack that allocates, and the recursions over expressions make gigabytes of
# them. Their reads and writes are still watched.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  target_compile_options(weft_dsl PRIVATE "SHELL:-mllvm -tsan-instrument-func-entry-exit=0")
endif()
