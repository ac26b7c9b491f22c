# The installed tree finds its own parts by relative paths, so it can be moved.
include(CMakePackageConfigHelpers)

set(share share/weft)
set(package lib/cmake/weft)
# Weft's wheel uses the Halide of the wheel beside it.
if(SKBUILD)
  set(halide ../halide)
else()
  set(halide lib/weft/halide)
endif()

set_target_properties(weft PROPERTIES INSTALL_RPATH "$ORIGIN/../${halide}/lib64")
set_target_properties(weft_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib" EXPORT_NAME cli)
install(TARGETS weft weft_cli EXPORT weftTargets
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib INCLUDES DESTINATION include)
# The wheel has all that a project needs to use Halide itself. Any other Halide is installed somewhere already.
cmake_path(SET wheel NORMALIZE ${Halide_DIR}/../../../)
if(SKBUILD)
  install(TARGETS weft_python LIBRARY DESTINATION .)
  install(FILES ${PROJECT_BINARY_DIR}/package_for_python/weft/_core.pyi DESTINATION .)
elseif(EXISTS ${wheel}/__init__.py)
  install(DIRECTORY ${wheel}bin ${wheel}include ${wheel}lib64 DESTINATION ${halide} USE_SOURCE_PERMISSIONS
          PATTERN Halide_Python EXCLUDE PATTERN libHalidePyStubs.a EXCLUDE)
  install(DIRECTORY ${wheel}share/tools DESTINATION ${halide}/share)
else()
  install(IMPORTED_RUNTIME_ARTIFACTS Halide::Halide LIBRARY DESTINATION ${halide}/lib64)
endif()
install(FILES README.md CHANGELOG.md LICENSE NOTICE DESTINATION share/doc/weft)
install(DIRECTORY docs licenses DESTINATION share/doc/weft)

get_property(headers GLOBAL PROPERTY WEFT_HEADER_FOLDERS)
install(DIRECTORY include ${headers} DESTINATION .)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${share}/ examples DESTINATION ${share})

install(EXPORT weftTargets NAMESPACE weft:: DESTINATION ${package})
configure_package_config_file(cmake/weftConfig.cmake.in ${PROJECT_BINARY_DIR}/package/weftConfig.cmake
                              INSTALL_DESTINATION ${package} PATH_VARS share halide)
# A project that cross-compiles uses this same package, whatever its pointer size.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/package/weftConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package})
install(FILES cmake/WeftAheadOfTime.cmake cmake/WeftHosts.cmake cmake/WeftPlugin.cmake DESTINATION ${package})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME weft-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
