#pragma once
// Encodes steps and size arithmetic as the tables that the runtime's executor reads.

#include <deque>
#include <map>
#include <tuple>

#include "weft/graph/program.h"
#include "weft/runtime/executable.h"

namespace weft {

/// The tables of a `weft_executable`. Steps point into its own strings, so it is never copied.
class ExecutableTables {
 public:
  /// Where a constant is: which block after the arena, counted from 0, and how many bytes into it.
  using Locate = std::function<std::pair<size_t, size_t>(size_t constant)>;

  /// A network's run. Its blocks are the inputs, then the arena, then those of the constants.
  ExecutableTables(const Program& program, const Locate& locate);
  /// An operator's named sizes, its checks on those, and its parameters' extents.
  explicit ExecutableTables(const Operator& op);
  ExecutableTables(const ExecutableTables&) = delete;
  ExecutableTables& operator=(const ExecutableTables&) = delete;

  /// `kernels` has an entry for each of `Program::kernels`.
  [[nodiscard]] weft_executable view(const weft_kernel_function* kernels) const;

  std::vector<weft_step> steps;
  std::vector<weft_place> places;
  std::vector<weft_size_term> terms;
  std::vector<int32_t> sizes;
  std::vector<const char*> size_names;
  std::vector<weft_state> states;

 private:
  void bind_inputs(const std::vector<Dim>& extents);
  void name_size(const std::string& name);
  void add_step(Step step, const std::function<weft_place(const Place&, size_t bytes)>& locate);
  /// What steps of one kind differ in, their places aside.
  weft_step encode(const step::Call& call);
  weft_step encode(const step::ReadDimension& read);
  weft_step encode(const step::Require& check);
  weft_step encode(const step::SetDimensions& set);
  weft_step encode(const step::Write& write);
  weft_step encode(const step::Jump& jump);
  weft_step encode(const step::Reserve& reserve);
  weft_step encode(const step::Copy& copy);
  static weft_step encode(const step::Swap& swap);
  int32_t dimension_for(const Dim& size);
  const char* kept(const std::string& text) { return texts_.emplace_back(text).c_str(); }
  std::vector<int32_t> place_activations(const std::vector<Activation>& activations);
  int32_t add_term(weft_size_operation operation, int32_t a = 0, int32_t b = 0, int32_t c = 0);
  int32_t add_constant(double value);
  int32_t term_for(const Expr& size);
  int32_t encode(const Expr& size);
  weft_range add_sizes(const std::vector<Expr>& values);
  weft_range add_extents(const std::vector<Dim>& extents) {
    return add_sizes({extents.begin(), extents.end()});
  }

  weft_executable ranges_ = {};  ///< Without the tables and their lengths.
  std::deque<std::string> texts_;
  std::vector<Dim> named_;
  std::map<std::tuple<int32_t, int32_t, int32_t, int32_t>, int32_t> operations_;
  std::map<double, int32_t> constants_;
  std::map<Expr, int32_t, ir::Before> known_terms_;
};

}  // namespace weft
