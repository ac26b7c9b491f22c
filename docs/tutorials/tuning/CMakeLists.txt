# The database matches only the shapes, target and thread count that it was tuned for.
set(sizes n=4096 levels=16)
set(database ${CMAKE_CURRENT_BINARY_DIR}/closest.jsonl)

# 1. Tune. A project would run this command by hand, for longer, and commit the database.
weft_add_plugin(closest_plugin SOURCES closest.cpp)
list(TRANSFORM sizes PREPEND --attr= OUTPUT_VARIABLE attributes)
add_custom_command(
  OUTPUT ${database} DEPENDS weft::cli closest_plugin
  COMMAND weft::cli tune --plugin $<TARGET_FILE:closest_plugin> --op closest ${attributes} --threads 1
          --trials 3 --db ${database}
  COMMAND ${CMAKE_COMMAND} -E touch ${database}
  COMMENT "Tuning closest" VERBATIM)

# 2. Build a library with the best schedule in the database.
weft_add_kernel(closest PLUGINS closest_plugin OPERATOR closest PARAMS ${sizes} THREADS 1 DB ${database})

# 3. The program needs no compiler at run time.
add_executable(tutorial_04_tuning 04_tuning.cpp)
target_compile_features(tutorial_04_tuning PRIVATE cxx_std_20)
target_link_libraries(tutorial_04_tuning PRIVATE closest)
add_test(NAME tutorial_04_tuning COMMAND tutorial_04_tuning)
set_tests_properties(tutorial_04_tuning PROPERTIES LABELS tutorial)
