# Each release's folder is built against the installed package, as its user would build it.
set(prefix "${CMAKE_CURRENT_BINARY_DIR}/installed")
add_test(NAME compatibility_install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
set_tests_properties(compatibility_install PROPERTIES FIXTURES_SETUP installed)

file(GLOB releases CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} [0-9]*)
foreach(release IN LISTS releases)
  add_test(NAME compatibility_${release}
           COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/${release}
                   "${CMAKE_CURRENT_BINARY_DIR}/usér of ${release}" --build-generator ${CMAKE_GENERATOR} --build-noclean
                   --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                   "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
                   --test-command ${CMAKE_CTEST_COMMAND} --output-on-failure --no-tests=error)
  set_tests_properties(compatibility_${release} PROPERTIES FIXTURES_REQUIRED installed TIMEOUT 900)
endforeach()
