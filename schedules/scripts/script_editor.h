#pragma once
// A script under its directives.

#include "dependences/accesses.h"
#include "scripts/band.h"
#include "scripts/fills.h"
#include "weft/schedules/scheduled_stage.h"

namespace weft::scripts {

class ScriptEditor : public LoopEditor {
 public:
  /// Applies the directives of `script`, one of `stages`. Refuses any that could change the result.
  ScriptEditor(const ScheduledStages& stages, const ScheduledStage& script);

  /// The script as it stands, in the form that dependence tests read.
  struct Analysis {
    Stmt body;
    std::map<const Band*, std::vector<Expr>> counters;  ///< Fewer than its loops if the band never runs.
    LoopRecords records;

    /// Calls `visitor` with the loop that has `counter`, unless that never runs.
    void at_loop(const Expr& counter, const std::function<void(const Path&, const Stmt&)>& visitor) const;
  };
  Analysis analyzed();

  /// The finished loops, with the index checks as statements. `records` then describes those loops.
  Stmt lowered();
  [[nodiscard]] const LoopRecords& records() const { return records_; }

  void edit(const LoopNest::Names& loops, const Directive& directive,
            const std::function<void(LoopNest&)>& change) override;

  // script_edits.cpp
  void rfactor(const Directive& directive);
  void distribute(const Directive& directive);
  void join(const Directive& directive);
  void cache_write(const Directive& directive);
  void compute_at(const Directive& directive);
  void storage_order(const Directive& directive);
  void store_in_registers(const Directive& directive);

 private:
  /// Null unless `statement` is a loop that the user wrote.
  Band* band_at(const Stmt& statement);
  /// Outer ones first.
  std::vector<Band*> bands_in(const Stmt& outermost);
  void require_loop(const std::string& name, const Directive& directive);
  bool edit_inside(const LoopNest::Names& loops, const std::function<void(LoopNest&)>& change);
  void join_next(Band& band);
  void check_reordering(const Band& band, const LoopNest::Names& order);
  void check_kinds();
  void check_kind(const Band& band, Loop& loop, const Path& path, const Stmt& statement) const;
  Stmt lowered(const Stmt& statement, bool is_in_vector);

  /// Writes the bands into `body_`, which can then be edited as statements.
  void commit();
  [[nodiscard]] bool is_loop(const Stmt& statement, const std::string& name) const;
  [[nodiscard]] TensorTest arrays_named(const std::string& name) const;
  void place_cache(const Directive& caching, const std::string& loop);

  std::string script_;
  std::vector<Tensor> outputs_;
  Stmt body_;  ///< As of the last `commit`. The bands hold what the directives have made of its loops since.
  LoopRecords records_;
  std::map<const stmt::For*, Band> bands_;
  std::vector<Directive> unplaced_caches_;
};

}  // namespace weft::scripts
