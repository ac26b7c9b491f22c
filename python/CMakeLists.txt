find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_DIR)
  weft_find_wheel(nanobind wheel nanobind_DIR)
  set(nanobind_DIR ${wheel}/cmake)
endif()
find_package(nanobind CONFIG REQUIRED)

# With this folder's parent on PYTHONPATH, the package works from the build tree.
set(package ${PROJECT_BINARY_DIR}/package_for_python/weft)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/weft weft/*.py weft/py.typed)
foreach(module IN LISTS modules)
  configure_file(weft/${module} ${package}/${module} COPYONLY)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(weft_python NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
weft_own_code(weft_python)
# A call on small arrays spends its time here.
set_source_files_properties(binding/arrays.cpp binding/callable.cpp PROPERTIES COMPILE_OPTIONS -O2)
target_compile_options(nanobind-static PRIVATE -O2)
set_target_properties(weft_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")
target_link_libraries(weft_python PRIVATE weft::weft weft_internal fmt::fmt)
nanobind_add_stub(weft_python_stub MODULE weft._core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package}/.. INCLUDE_PRIVATE
                  DEPENDS weft_python)
