target_link_libraries(faults_tests PRIVATE fuzzed_readers)

add_test(NAME faults_command WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND Python3::Interpreter -m tests.faults.command_test)
add_test(NAME faults_random_models WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND Python3::Interpreter -m tools.random_models $<TARGET_FILE:guarded_check> --count 8)
add_test(NAME faults_open_models WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND Python3::Interpreter -m tools.random_models $<TARGET_FILE:guarded_check> --open --count 6)
set_tests_properties(faults_command faults_random_models faults_open_models PROPERTIES
  TIMEOUT 900 ENVIRONMENT "WEFT_COMMAND=$<TARGET_FILE:weft_cli>")
