#pragma once
// What the C sources of kernel and model libraries have in common.

#include <algorithm>

#include "weft/dsl/operator.h"
#include "weft/schedules/target.h"

namespace weft::aot {

/// A string literal for `text` that is also safe inside a comment.
std::string c_string(std::string_view text);

struct Parameter {
  std::string name;
  DType dtype = f32;
  size_t rank = 0;
  std::string type;  ///< "f32[n, 3]"
  bool is_output = false;
  std::optional<Shape> packed_shape = {};
  std::optional<size_t> updates = {};  ///< The position of the input whose buffer it may have.
  std::string identifier = {};         ///< Set by `Interface`.
};

/// One function of a library, as C declares it and as C++ wraps it.
struct Function {
  /// An argument that is not a tensor.
  struct Other {
    std::string c_type;
    std::string name;
    std::string wrapper_type;
    std::string unwrap;  ///< What follows the name to get from the wrapper's type to C's.
  };

  std::string suffix;
  std::string comment;
  std::vector<Other> before;
  std::vector<Parameter> tensors;
  std::vector<Other> after = {};
};

/// A library's name and parameters.
class Interface {
 public:
  /// Refuses a name that is no C identifier, and a rank that `weft_tensor` cannot hold.
  Interface(std::string name, std::vector<Parameter> parameters);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }

  /// NAME_infer, whose comment ends in `remark`.
  [[nodiscard]] Function infer_function(const std::string& remark) const;
  /// An array of its arguments for the outputs.
  [[nodiscard]] std::string output_list() const;

  [[nodiscard]] std::string prototype(const Function& function) const;
  [[nodiscard]] std::string c_header(const std::vector<Function>& functions) const;
  [[nodiscard]] std::string cpp_header(const std::vector<Function>& functions) const;

  /// The top of the C source, up to and with the table `parameters`.
  [[nodiscard]] std::string source_start() const;
  /// An initializer for a `weft_signature`.
  [[nodiscard]] std::string signature() const;
  /// Declares `tensors`, with null for each parameter that `function` does not take.
  [[nodiscard]] std::string tensor_list(const Function& function) const;

 private:
  std::string name_;
  std::vector<Parameter> parameters_;
};

/// An array of the extents.
std::string shape_text(const Shape& shape);

/// Declares a function with the signature of a kernel.
std::string kernel_declaration(const std::string& symbol);

/// An initializer for a `weft_target`.
std::string target_entry(const Target& target);

/// The start of the symbols of one variant.
std::string symbol_prefix(const std::string& library, const Target& target);

/// Refuses no target, one that is given twice, and a mix of processor families.
void check_targets(const std::vector<Target>& targets);

template <class Variant, class TargetOf>
void sort_best_first(std::vector<Variant>& variants, const TargetOf& target_of) {
  std::vector<Target> targets(variants.size());
  std::ranges::transform(variants, targets.begin(), target_of);
  check_targets(targets);
  std::ranges::sort(variants, std::greater(),
                    [&](const Variant& variant) { return target_of(variant).instructions; });
}

}  // namespace weft::aot
