#pragma once
// Encodes steps and size arithmetic as the tables that the runtime's executor reads.

#include <deque>

#include "weft/graph/program.h"
#include "weft/runtime/executable.h"

namespace weft {

/// The tables of a `weft_executable`. Steps point into its own strings, so it is never copied.
class ExecutableTables {
 public:
  /// A network's run, with its outputs' extents. `locate` says which block holds a place.
  ExecutableTables(const Program& program, const std::function<weft_place(const Place&)>& locate);
  /// An operator's checks on its named sizes, which are the dimensions, and its parameters' extents.
  explicit ExecutableTables(const Operator& op);
  ExecutableTables(const ExecutableTables&) = delete;
  ExecutableTables& operator=(const ExecutableTables&) = delete;

  /// `kernels` has an entry for each of `Program::kernels`.
  [[nodiscard]] weft_executable view(const weft_kernel_function* kernels) const;

  std::vector<weft_step> steps;
  std::vector<weft_place> places;
  std::vector<weft_size_term> terms;
  std::vector<int32_t> sizes;
  std::vector<std::string> dimensions;
  weft_range extents = {};

 private:
  int32_t add_term(weft_size_operation operation, int32_t a = 0, int32_t b = 0, int32_t c = 0);
  int32_t add_constant(double value);
  int32_t term_for(const Expr& size);
  int32_t encode(const Expr& size);
  weft_range add_sizes(const std::vector<Expr>& values);
  void add_requirement(const Expr& condition, const std::string& message);

  std::deque<std::string> texts_;
  std::map<Expr, int32_t, ir::Before> known_terms_;
};

}  // namespace weft
