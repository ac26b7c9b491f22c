#pragma once
// A kernel that Python calls.

#include "arrays.h"
#include "weft/generators/jit.h"
#include "weft/graph/executable_tables.h"

namespace weft::python {

/// Binds sizes through tables, as generated C does, since a small call would otherwise be mostly that.
class Callable {
 public:
  Callable(Kernel kernel, int threads);

  [[nodiscard]] const Operator& op() const { return kernel_.op(); }
  /// `out` is None, or has an array or None for each output.
  nb::object operator()(const nb::args& arguments, nb::handle out) const;

 private:
  std::vector<TensorType> bind(const std::vector<Buffer>& inputs, std::vector<int32_t>& sizes) const;
  [[nodiscard]] std::vector<nb::object> destinations(nb::handle out) const;

  Kernel kernel_;
  int threads_;
  std::shared_ptr<const ExecutableTables> tables_;
  weft_executable shapes_;
};

/// Checks only their count.
std::vector<Borrowed> borrowed_inputs(const Operator& op, const nb::tuple& arguments);
std::vector<Buffer> buffers_of(const std::vector<Borrowed>& arrays);
/// The one result, or a tuple of them.
nb::object packed(const std::vector<nb::object>& results);

}  // namespace weft::python
