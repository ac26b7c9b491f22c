#pragma once
// Statements: what a script records, and what every scheduled operator becomes.

#include <variant>

#include "weft/dsl/ir.h"

namespace weft {

struct ExternalCode;
struct Intrinsic;
struct StmtNode;

/// A cheap handle to an immutable statement. An undefined one does nothing.
class Stmt {
 public:
  Stmt() = default;
  template <class Kind>
    requires Kind::is_statement
  Stmt(Kind statement, SourceLocation where = {});

  [[nodiscard]] bool defined() const { return node_ != nullptr; }
  /// The statement if it is of this kind, else null.
  template <class Kind>
  [[nodiscard]] const Kind* as() const;
  const StmtNode* operator->() const { return node_.get(); }

 private:
  std::shared_ptr<const StmtNode> node_;
};

enum class LoopKind : uint8_t { serial, unrolled, vectorized, parallel };

/// Where a buffer lives. `automatic` is the stack when it is small and of constant size, else the arena.
enum class Memory : uint8_t { automatic, registers };

namespace stmt {

/// Runs `counter` over `begin` to below `begin + extent`, both i32 and read once. An extent below 1 runs
/// nothing. An unrolled or vectorized loop reaches the generator with a constant extent.
struct For {
  static constexpr bool is_statement = true;
  Expr counter, begin, extent;
  LoopKind kind = LoopKind::serial;
  Stmt body;
  std::shared_ptr<const Intrinsic> intrinsic = {};  ///< May do the work of an unrolled loop.
  bool keeps_order = false;  ///< Whether a schedule must leave the accumulations inside as they are written.
};

/// Repeats `body` until a `Break`.
struct Repeat {
  static constexpr bool is_statement = true;
  Stmt body;
};

/// Leaves the innermost `For` or `Repeat`.
struct Break {
  static constexpr bool is_statement = true;
};

/// Goes on with the next iteration of the innermost `For` or `Repeat`.
struct Continue {
  static constexpr bool is_statement = true;
};

struct If {
  static constexpr bool is_statement = true;
  Expr condition;
  Stmt then, otherwise;
};

/// Evaluates `value` once, here.
struct Let {
  static constexpr bool is_statement = true;
  Expr variable, value;
  Stmt body;
};

struct Store {
  static constexpr bool is_statement = true;
  Tensor tensor;
  std::vector<Expr> indices;
  Expr value;
};

/// Gives `body` a dense row-major buffer of the tensor's shape, with unspecified contents.
struct Allocate {
  static constexpr bool is_statement = true;
  Tensor tensor;
  Memory memory = Memory::automatic;
  Stmt body;
};

/// Fails the run unless `condition` holds. In `message`, "{0}" and "{1}" stand for the two integer `values`
/// that it may have, and "{{" for "{".
struct Assert {
  static constexpr bool is_statement = true;
  Expr condition;
  std::string message;
  std::vector<Expr> values;
};

/// Asks for the cache line of an element, which need not exist.
struct Prefetch {
  static constexpr bool is_statement = true;
  Tensor tensor;
  std::vector<Expr> indices;
};

/// Runs code that was compiled elsewhere, such as a Halide pipeline. It reads all of each input, and writes
/// all of each output. These are not among the statement's expressions; `replace_tensors` reaches them.
struct Call {
  static constexpr bool is_statement = true;
  std::shared_ptr<const ExternalCode> code;
  std::vector<Tensor> inputs, outputs;
};

struct Block {
  static constexpr bool is_statement = true;
  std::vector<Stmt> statements;
};

}  // namespace stmt

struct StmtNode {
  std::variant<stmt::For, stmt::Repeat, stmt::Break, stmt::Continue, stmt::If, stmt::Let, stmt::Store,
               stmt::Allocate, stmt::Assert, stmt::Prefetch, stmt::Call, stmt::Block>
      kind;
  SourceLocation where;
};

template <class Kind>
  requires Kind::is_statement
Stmt::Stmt(Kind statement, SourceLocation where)
    : node_(std::make_shared<const StmtNode>(StmtNode{std::move(statement), where})) {}

template <class Kind>
const Kind* Stmt::as() const {
  return node_ ? std::get_if<Kind>(&node_->kind) : nullptr;
}

namespace ir {

/// A mutable buffer, for `Allocate` and `Store`. Its extents are evaluated where it is allocated.
Tensor storage(std::string name, DType dtype, const std::vector<Expr>& shape, SourceLocation where = {});

/// The statements in order, flattened, without the undefined ones.
Stmt sequence(const std::vector<Stmt>& statements);

/// `text` made safe to stand in an `Assert`'s message.
std::string escape_message(const std::string& text);

/// `statement` with its own expressions, and then the statements directly inside it, replaced. What a `Store`
/// or `Prefetch` addresses is passed as a load, and must come back as one.
Stmt map_parts(const Stmt& statement, const std::function<Expr(const Expr&)>& on_expr,
               const std::function<Stmt(const Stmt&)>& on_stmt);

/// Visits every statement, outer ones first; and every node of every expression, as `map_parts` gives them.
void visit(const Stmt& statement, const std::function<void(const Stmt&)>& visitor);
void visit_exprs(const Stmt& statement, const std::function<void(const Expr&)>& visitor);

/// Rebuilds bottom up.
Stmt rewrite(const Stmt& statement, const std::function<Stmt(const Stmt&)>& rule);
Stmt rewrite_exprs(const Stmt& statement, const std::function<Expr(const Expr&)>& rule);
/// Also reaches the extents of buffers allocated inside.
Stmt substitute(const Stmt& statement, const Substitution& values);
/// Makes every access to a key go to its value.
Stmt replace_tensors(const Stmt& statement, const std::map<Tensor, Tensor>& replacements);

}  // namespace ir
}  // namespace weft
