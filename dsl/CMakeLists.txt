weft_layer(dsl USES runtime)

# Compiling a kernel, folding constants and the property tests spend their time in these.
set_source_files_properties(
  arithmetic.cpp evaluator.cpp executor.cpp interpreter.cpp
  bounds.cpp facts.cpp ir.cpp polynomial.cpp prove.cpp simplify.cpp stmt.cpp
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
