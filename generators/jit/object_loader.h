#pragma once
// Makes generated object code callable.

#include <memory>
#include <string_view>

namespace weft {

/// Links an ELF object that Weft generated for this machine into executable memory, and gives the address of
/// `symbol`, which keeps that memory alive. Halide's JIT cannot load code that was compiled earlier, and
/// `dlopen` would need a linker on the user's machine.
std::shared_ptr<const void> load_object(std::string_view object, std::string_view symbol);

}  // namespace weft
