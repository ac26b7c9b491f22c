#pragma once
// Builds, inspects and tidies the statements of the scripts in a gradient.

#include "gradient/derivative.h"
#include "weft/dsl/stage.h"

namespace weft::derive {

using Tensors = std::set<Tensor>;

Tensor storage_like(const Tensor& tensor, const std::string& name, DType dtype);
Stmt zeroed(const Tensor& storage, const SourceLocation& where);
Stmt added(const Tensor& storage, const std::vector<Expr>& at, const Flow& flow, const SourceLocation& where);
Stmt loops_over(const std::vector<Axis>& axes, Stmt body, const SourceLocation& where);
/// Its results are named after `buffers`.
StagePtr script_stage(const std::string& name, const std::vector<Tensor>& buffers, const Stmt& body,
                      const SourceLocation& where);

/// What `store` adds to its element, if that is all that it does with it. Otherwise undefined.
Expr increment_of(const stmt::Store& store);

/// The storage whose values matter to it. That of an element that is only added to does not.
Tensors reads_of(const Expr& expr);
Tensors reads_of(const Stmt& statement);
/// The storage from outside it that it changes.
Tensors writes_of(const Stmt& statement);
bool overlap(const Tensors& a, const Tensors& b);

/// Whether no two of the stores to `storage` in `body` meet, its fill aside.
bool is_written_once(const Tensor& storage, const Stmt& body);

/// Without the `let` that a script makes of each read, where that changes nothing.
Stmt with_reads_in_place(const Stmt& body);
/// With flags in place of the `break` and `continue` of counted loops.
Stmt without_jumps(const Stmt& body);
/// Without all that `results` do not depend on, checks included.
Stmt only_for(const Tensors& results, const Stmt& body);
Stmt without_stores_to(const Tensors& dropped, const Stmt& body);
/// With new counters, variables and scratch, so that no two statements declare the same.
Stmt renewed(const Stmt& body, const std::function<std::string(const std::string&)>& scratch_name);

}  // namespace weft::derive
