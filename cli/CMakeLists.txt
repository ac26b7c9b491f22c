find_package(CLI11 2 REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)
find_library(SPNG_LIBRARY spng REQUIRED)
find_path(EXIF_INCLUDE_DIR libexif/exif-data.h REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(weft_cli ${sources})
add_executable(weft::cli ALIAS weft_cli)
weft_own_code(weft_cli)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft)
target_include_directories(weft_cli PRIVATE .)
target_include_directories(weft_cli SYSTEM PRIVATE ${STB_INCLUDE_DIR} ${EXIF_INCLUDE_DIR})
target_link_libraries(weft_cli PRIVATE weft::weft weft_internal fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json
                                       ${STB_LIBRARY} ${SPNG_LIBRARY} ${EXIF_LIBRARY})
# Optimizing the option parser would only lengthen the build.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
