#pragma once
// A complete, checked definition: inputs, outputs and the stages between them.

#include <initializer_list>
#include <map>
#include <optional>
#include <tuple>

#include "weft/dsl/attributes.h"
#include "weft/dsl/tensor.h"

namespace weft {

namespace stmt {
struct Assert;
}

/// A tensor, or a tuple, pair, array or vector of them, as one list.
struct TensorList : std::vector<Tensor> {
  TensorList() = default;
  TensorList(const Tensor& tensor) : std::vector<Tensor>{tensor} {}
  TensorList(std::initializer_list<Tensor> tensors) : std::vector<Tensor>(tensors) {}
  TensorList(std::vector<Tensor> tensors) : std::vector<Tensor>(std::move(tensors)) {}
  template <class Tuple>
    requires requires { std::tuple_size<Tuple>::value; }
  TensorList(const Tuple& tensors)
      : std::vector<Tensor>(
            std::apply([](const auto&... each) { return std::vector<Tensor>{each...}; }, tensors)) {}
};

/// The name, type and shape of a tensor.
struct TensorSpec {
  std::string name;
  DType dtype = f32;
  std::vector<Dim> shape;
};

/// What is computed, from which inputs. Immutable and cheap to copy.
class Operator {
 public:
  /// Refuses an undeclared input, two tensors of one name, and a size that no input binds.
  Operator(std::string name, TensorList inputs, TensorList outputs,
           SourceLocation where = SourceLocation::current());
  /// Also refuses outputs that differ in count, name, type or shape from `declared`.
  Operator(std::string name, TensorList inputs, TensorList outputs, const std::vector<TensorSpec>& declared,
           SourceLocation where = SourceLocation::current());

  /// The same operator, marked as an instance of `kind`, by which recipes and graph passes know it. The
  /// built-in ones trust a kind from the library only if the definition matches the library's too.
  [[nodiscard]] Operator with_kind(std::string kind, Attributes attributes = {},
                                   SourceLocation where = SourceLocation::current()) const;

  /// The same operator, with a hint that these inputs, and no others, are the same from call to call. Its
  /// plan may then pack them once.
  [[nodiscard]] Operator with_constant_inputs(std::vector<std::string> names,
                                              SourceLocation where = SourceLocation::current()) const;

  /// The same operator, where each of these outputs, and no other, may be given the buffer of the input that
  /// it is paired with. Lowering refuses loops that could read an element after they have overwritten it.
  [[nodiscard]] Operator with_updates(std::map<std::string, std::string> inputs_by_output,
                                      SourceLocation where = SourceLocation::current()) const;

  /// The same operator, for which `gradient` takes `backward` and derives nothing. See <weft/dsl/gradient.h>.
  [[nodiscard]] Operator with_gradient(const Operator& backward,
                                       SourceLocation where = SourceLocation::current()) const;

  [[nodiscard]] const std::string& name() const;
  /// Empty unless given by `with_kind`.
  [[nodiscard]] const std::string& kind() const;
  /// Where it was given its kind.
  [[nodiscard]] const SourceLocation& kind_where() const;
  [[nodiscard]] const Attributes& attributes() const;
  [[nodiscard]] const std::vector<Tensor>& inputs() const;
  [[nodiscard]] const std::vector<std::string>& constant_inputs() const;
  [[nodiscard]] const std::vector<Tensor>& outputs() const;
  [[nodiscard]] const std::map<std::string, std::string>& updates() const;
  /// The position of the input that the output at this position updates, if any.
  [[nodiscard]] std::optional<size_t> input_updated_by(size_t output) const;
  /// Null unless given by `with_gradient`.
  [[nodiscard]] const Operator* given_gradient() const;
  /// Every stage but the inputs, each after those that it reads.
  [[nodiscard]] const std::vector<std::shared_ptr<const Stage>>& stages() const;
  /// The named sizes, in the order that the inputs first have them. Those bound through arithmetic come last.
  [[nodiscard]] const std::vector<std::string>& sizes() const;
  /// The same sizes, with their traits.
  [[nodiscard]] const std::vector<Dim>& size_dims() const;
  /// What the named sizes must satisfy, such as that no index overflows. The messages are plain text.
  [[nodiscard]] const std::vector<stmt::Assert>& size_checks() const;
  [[nodiscard]] const SourceLocation& where() const;

 private:
  struct Definition;
  std::shared_ptr<const Definition> definition_;
};

}  // namespace weft
