#pragma once
// Makes generated object code callable.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// Links an ELF object that Weft generated for this machine into executable memory, and gives the address of
/// each symbol `wanted`, which keeps that memory alive. Halide's JIT cannot load code that was compiled
/// earlier, and `dlopen` would need a linker on the user's machine.
std::vector<std::shared_ptr<const void>> load_object(std::string_view object,
                                                     const std::vector<std::string>& wanted);

}  // namespace weft
