#pragma once
// Imperative stages. A script runs once, as C++, and records the statements that its kernel will run.

#include <array>
#include <functional>
#include <tuple>

#include "weft/dsl/operator.h"
#include "weft/dsl/reduction.h"

namespace weft {

class Recorder;
enum class LoopKind : uint8_t;

/// The stage that `body` records. `body` takes a `Script&` and returns its outputs: an `Array`, or a tuple,
/// pair, array or vector of them. The result has the same form, with a `Tensor` for each.
template <class Body>
auto script(std::string name, const Body& body, SourceLocation where = SourceLocation::current());

/// What an element of an `Array` held when it was named. Assigning to it, right there, stores to the array.
class Element : public Expr {
 public:
  Element(const Element&) = default;
  void operator=(const Operand& value) &&;
  void operator=(const Element& other) && { std::move(*this) = Operand(other, address_where()); }

 private:
  friend class Array;
  Element(std::shared_ptr<Recorder> recorder, const Expr& address);
  [[nodiscard]] SourceLocation address_where() const;

  std::shared_ptr<Recorder> recorder_;
  Expr address_;
};

/// An output or scratch buffer of a script. A handle: copies name the same elements.
class Array {
 public:
  [[nodiscard]] const std::string& name() const { return storage_.name(); }
  [[nodiscard]] DType dtype() const { return storage_.dtype(); }
  [[nodiscard]] const std::vector<Dim>& shape() const { return storage_.shape(); }
  [[nodiscard]] size_t rank() const { return storage_.rank(); }
  [[nodiscard]] const Dim& dim(size_t axis, SourceLocation where = SourceLocation::current()) const {
    return storage_.dim(axis, where);
  }

  Element operator()(const std::vector<Expr>& indices = {},
                     SourceLocation where = SourceLocation::current()) const;
  template <std::convertible_to<Expr>... Rest>
  Element operator()(const Operand& first, const Rest&... rest) const {
    return (*this)(std::vector<Expr>{first.expr, Expr(rest)...}, first.where);
  }

 private:
  friend class Script;
  friend class Var;
  Array(std::shared_ptr<Recorder> recorder, Tensor storage)
      : recorder_(std::move(recorder)), storage_(std::move(storage)) {}

  std::shared_ptr<Recorder> recorder_;
  Tensor storage_;
};

/// A mutable scalar. As in C++, using it yields what it holds at that point, and a copy is a new variable.
class Var {
 public:
  Var(const Var& other, SourceLocation where = SourceLocation::current());
  void operator=(const Operand& value) { cell_({}, value.where) = value; }
  void operator=(const Var& other) { cell_({}, {}) = Operand(other, {}); }
  operator Expr() const { return cell_({}, {}); }
  [[nodiscard]] DType dtype() const { return cell_.dtype(); }

  void operator++() { step(1); }
  void operator--() { step(-1); }
  Expr operator++(int) { return step(1); }
  Expr operator--(int) { return step(-1); }

 private:
  friend class Script;
  Var(const std::shared_ptr<Recorder>& recorder, std::string name, DType type, const Operand& initial);
  Expr step(int direction);

  Array cell_;
};

/// A `Var`, or an element of an `Array` where it is named.
template <class T>
concept Assignable = std::same_as<T, Element> || std::same_as<T, Var&>;

template <Assignable T>
void update(T&& place, Expr (*operation)(const Operand&, const Operand&), const Operand& value) {
  const Expr result = operation({place, value.where}, value);
  std::forward<T>(place) = Operand(result, value.where);
}

// clang-format off
template <Assignable T> void operator+=(T&& a, const Operand& b) { update(std::forward<T>(a), operator+, b); }
template <Assignable T> void operator-=(T&& a, const Operand& b) { update(std::forward<T>(a), operator-, b); }
template <Assignable T> void operator*=(T&& a, const Operand& b) { update(std::forward<T>(a), operator*, b); }
template <Assignable T> void operator/=(T&& a, const Operand& b) { update(std::forward<T>(a), operator/, b); }
template <Assignable T> void operator%=(T&& a, const Operand& b) { update(std::forward<T>(a), operator%, b); }
template <Assignable T> void operator&=(T&& a, const Operand& b) { update(std::forward<T>(a), operator&, b); }
template <Assignable T> void operator|=(T&& a, const Operand& b) { update(std::forward<T>(a), operator|, b); }
template <Assignable T> void operator^=(T&& a, const Operand& b) { update(std::forward<T>(a), operator^, b); }
template <Assignable T> void operator<<=(T&& a, const Operand& b) { update(std::forward<T>(a), operator<<, b); }
template <Assignable T> void operator>>=(T&& a, const Operand& b) { update(std::forward<T>(a), operator>>, b); }
// clang-format on

/// A counted loop, for a range-based `for`. C++ runs the body twice, and the two recordings must agree. The
/// kinds get the checks that the directives of the same names do.
class [[nodiscard]] LoopRange {
 public:
  LoopRange parallel() const;
  /// Unless the count is a constant of at most 64, these take 16 and 8 iterations at a time.
  LoopRange vectorize() const;
  LoopRange unroll() const;
  /// Keeps the sums and other accumulations inside this loop in the order written, under any schedule.
  LoopRange in_order() const;

  class Iteration {
   public:
    explicit Iteration(const LoopRange& loop);
    Iteration(const Iteration&) = delete;
    Iteration& operator=(const Iteration&) = delete;
    ~Iteration();

    const Expr& operator*() const { return value_; }
    void operator++();
    bool operator!=(std::nullptr_t) const { return open_; }

   private:
    const LoopRange& loop_;
    Expr counter_, first_, count_, value_;
    bool open_ = true;
  };

  [[nodiscard]] Iteration begin() const { return Iteration(*this); }
  [[nodiscard]] static std::nullptr_t end() { return nullptr; }

 private:
  friend class Script;
  LoopRange() = default;
  LoopRange with_kind(LoopKind kind) const;

  std::shared_ptr<Recorder> recorder_;
  std::string name_;
  Expr begin_, end_, step_;
  LoopKind kind_{};
  bool keeps_order_ = false;
  SourceLocation where_;
};

using Statements = std::function<void()>;

/// What `when` returns, so that its other arms can follow in the same C++ statement.
class Branch {
 public:
  Branch else_when(const Operand& condition, const Statements& body) &&;
  void otherwise(const Statements& body, SourceLocation where = SourceLocation::current()) &&;

 private:
  friend class Script;
  Branch(std::shared_ptr<Recorder> recorder, size_t id) : recorder_(std::move(recorder)), id_(id) {}

  std::shared_ptr<Recorder> recorder_;
  size_t id_;
};

/// Records the statements of one stage.
class Script {
 public:
  using Where = SourceLocation;

  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  ~Script();

  /// A result, which the script must return. Its elements start as the constant `fill`.
  Array output(std::string name, DType dtype, const std::vector<Dim>& shape, const Operand& fill = 0,
               Where = Where::current());
  /// A result that starts as a copy of `initial`. The copy is free if the result updates that input in place.
  Array output(std::string name, const Tensor& initial, Where = Where::current());
  /// A buffer that lasts to the end of the block. Each iteration of a loop around it has its own.
  Array scratch(std::string name, DType dtype, const std::vector<Dim>& shape, const Operand& fill = 0,
                Where = Where::current());
  Var var(std::string name, const Operand& initial);
  Var var(std::string name, DType type, const Operand& initial);
  /// Computes `value` once, here. An `Expr` alone is computed wherever it is used.
  Expr let(std::string name, const Operand& value);
  /// The results of `reduction`, computed here. One with a single result is an expression by itself.
  std::vector<Expr> reduce(const Reduction& reduction);

  /// Counts as Python's `range` does. The bounds are read once and may depend on data. Schedules know the
  /// loop by `name`.
  LoopRange range(std::string name, const Operand& end);
  LoopRange range(std::string name, const Operand& begin, const Operand& end, const Operand& step = 1);
  /// `condition` is a lambda, since it is read anew before each iteration.
  void loop_while(const std::function<Expr()>& condition, const Statements& body, Where = Where::current());

  /// A body whose condition is a false constant is not even recorded.
  Branch when(const Operand& condition, const Statements& body);

  void break_loop(Where = Where::current());
  void continue_loop(Where = Where::current());
  void break_if(const Operand& condition);
  void continue_if(const Operand& condition);
  /// Ends the script, or the `call`, from inside any loops. The outputs keep what they hold.
  void stop(Where = Where::current());

  /// Fails the run unless `condition` holds. In `message`, "{0}" and "{1}" stand for the integer `values`.
  void require(const Operand& condition, const std::string& message, const std::vector<Expr>& values = {});

  /// Runs the body of another script here, as `body(*this, arguments...)`, and returns what it does. Its
  /// outputs become scratch of the block that calls it.
  template <class Body, class... Arguments>
  auto call(const Body& body, const Arguments&... arguments) {
    begin_call();
    if constexpr (std::is_void_v<decltype(body(*this, arguments...))>) {
      body(*this, arguments...);
      end_call();
    } else {
      auto results = body(*this, arguments...);
      end_call();
      return results;
    }
  }

 private:
  template <class Body>
  friend auto script(std::string name, const Body& body, SourceLocation where);

  Script(std::string name, Where where);
  void begin_call();
  void end_call();

  std::vector<Tensor> finish(const std::vector<Array>& returned);
  Tensor finish(const Array& returned) { return finish(std::vector{returned})[0]; }
  template <size_t N>
  std::array<Tensor, N> finish(const std::array<Array, N>& returned) {
    const std::vector<Tensor> results = finish(std::vector<Array>(returned.begin(), returned.end()));
    std::array<Tensor, N> tensors;
    for (size_t i = 0; i < N; ++i) tensors[i] = results[i];
    return tensors;
  }
  std::pair<Tensor, Tensor> finish(const std::pair<Array, Array>& returned) {
    const auto [first, second] = finish(std::array{returned.first, returned.second});
    return {first, second};
  }
  template <std::convertible_to<Array>... Arrays>
  auto finish(const std::tuple<Arrays...>& returned) {
    const auto listed = [](const auto&... each) { return std::array<Array, sizeof...(each)>{each...}; };
    return std::tuple_cat(finish(std::apply(listed, returned)));
  }

  std::shared_ptr<Recorder> recorder_;
};

template <class Body>
auto script(std::string name, const Body& body, SourceLocation where) {
  Script recording(std::move(name), where);
  static_assert(
      requires { recording.finish(body(recording)); },
      "a script must return its outputs: an Array, or a tuple, pair, array or vector of them");
  return recording.finish(body(recording));
}

}  // namespace weft
