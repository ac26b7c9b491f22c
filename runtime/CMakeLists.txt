weft_layer(runtime LIBRARIES Threads::Threads)
target_include_directories(weft_runtime SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
# Kernels call the pool and the arena in their loops, so these are optimized even where the compiler is not.
target_compile_options(weft_runtime PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
