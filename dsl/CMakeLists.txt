weft_layer(dsl USES runtime)

# Compiling a kernel, folding constants and the property tests spend their time in these.
file(GLOB hot_sources CONFIGURE_DEPENDS analysis/*.cpp interpreter/*.cpp ir/*.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
