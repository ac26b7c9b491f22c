#pragma once
// Makes one static library of generated sources and objects.

#include <filesystem>
#include "weft/exporter/library.h"

namespace weft::cli {

/// `files` with its C source and objects replaced by libNAME.a, which also holds the runtime, and with the
/// runtime's headers. Runs $CXX and $AR, or else the usual tools for the target's processor.
GeneratedFiles archive(GeneratedFiles files, const std::string& name, const Target& target);

/// The folder that holds this command's `bin`.
std::filesystem::path installed_tree();

}  // namespace weft::cli
