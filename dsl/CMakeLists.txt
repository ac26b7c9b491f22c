weft_layer(dsl USES runtime)

# Constant folding and the property tests spend their time in the interpreter.
set_source_files_properties(arithmetic.cpp evaluator.cpp executor.cpp interpreter.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
