// Gathers the stages that are computed inside a host, and cuts the axes that they share into blocks for the
// cache.

#include <algorithm>
#include <ranges>
#include <span>

#include "analysis/operands.h"
#include "planner/shared_axes.h"
#include "planner/steps.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/register_tile.h"
#include "weft/schedules/structure.h"

namespace weft::planner {
namespace {

using Members = std::map<std::string, Followers>;

// A block along the contiguous axis needs a few cache lines, and one of a product a few register tiles.
constexpr int64_t least_columns = 64;
constexpr int64_t least_product_rows = 24;
constexpr int64_t most_product_rows = 96;
constexpr int64_t most_in_a_block = 2048;

/// The host's loops around the members: one for each shared axis, the last in blocks.
struct Shape {
  std::vector<size_t> axes;
  int64_t block = 1;
  int64_t bytes = 0;    ///< What the members touch for one block.
  bool slides = false;  ///< Whether blocks are strips, through which the members move a row at a time.
};

class Group {
 public:
  Group(const Draft& draft, std::string host, Members members)
      : draft_(draft), host_(draft.stage(host).stage), members_(std::move(members)) {
    for (const auto& [name, followers] : members_) {
      const ScheduledStage& member = draft.stage(name);
      has_product_ |= is_matrix_product(member.stage);
      work_ += static_cast<double>(likely_count(member.stage.axes)) *
               static_cast<double>(likely_count(member.stage.reduction_axes)) *
               (total_cost(terms_of(member)) + 4);
    }
  }

  [[nodiscard]] bool is_parallel() const { return draft_.pays_for_threads(work_); }
  [[nodiscard]] int64_t extent(size_t axis) const { return likely_extent(host_.axes[axis].extent()); }
  [[nodiscard]] int64_t count(std::span<const size_t> axes) const {
    int64_t all = 1;
    for (const size_t axis : axes) all = std::min(all * extent(axis), max_elements);
    return all;
  }

  /// Nothing if the members are better off apart.
  [[nodiscard]] std::optional<Shape> shape() const {
    std::vector<size_t> axes;
    for (const auto& own : members_.at(host_.name)) {
      if (std::ranges::all_of(members_,
                              [&](const auto& member) { return member.second.contains(own.first); }))
        axes.push_back(own.first);
    }
    while (axes.size() > 1 && is_better_whole(axes)) axes.pop_back();
    if (axes.empty()) return std::nullopt;

    const size_t last = axes.back();
    const int64_t row_bytes = bytes(axes);
    const int64_t outer = count(std::span(axes).first(axes.size() - 1));
    const int64_t threads = is_parallel() ? draft_.target.threads : 1;
    const int64_t share =
        outer >= 2 * threads || threads == 1 ? extent(last) : parts(extent(last), 2 * threads);
    const CacheSizes& caches = draft_.target.caches;
    if (outer * extent(last) < threads || (has_product_ && halo(last) > 0)) return std::nullopt;
    if (has_product_) {
      if (!is_product_row(last)) return Shape{axes, 1, row_bytes};
      const int64_t rows = std::min({caches.l2 / 2 / row_bytes, most_product_rows, share});
      if (rows < std::min(least_product_rows, threads == 1 ? extent(last) : least_product_rows))
        return std::nullopt;
      constexpr int64_t whole_vectors = 16;
      const int64_t block = even_block(extent(last), rows, rows >= extent(last) ? 1 : whole_vectors);
      return Shape{axes, block, block * row_bytes};
    }
    if (halo(last) > 0 && !is_contiguous(last))
      return Shape{axes, even_block(extent(last), share), row_bytes * (halo(last) + 1), true};

    const bool has_column_sums = is_contiguous(last) && reduces_columns(last);
    const bool is_columns = has_column_sums || (is_contiguous(last) &&
                                                (halo(last) > 0 || count(axes) < likely_count(host_.axes)));
    const int64_t least = is_columns ? std::max(least_columns, 8 * halo(last)) : 1;
    const int64_t most = std::max(std::min({caches.l1 / row_bytes, most_in_a_block, share}), least);
    const int64_t lanes = draft_.target.lanes(f32);
    const int64_t block = even_block(extent(last), most, most >= 2 * lanes ? 2 * lanes : 1);
    if ((has_column_sums || !is_leading(axes)) && block * row_bytes > caches.l2) return std::nullopt;
    return Shape{axes, block, block * row_bytes};
  }

  /// Whether only the host's first axes are shared, so that a block is one stretch of its memory.
  [[nodiscard]] bool is_leading(const std::vector<size_t>& axes) const {
    return std::ranges::equal(axes,
                              members_.at(host_.name) | std::views::keys | std::views::take(axes.size()));
  }

 private:
  [[nodiscard]] bool is_contiguous(size_t axis) const {
    return axis == members_.at(host_.name).rbegin()->first;
  }

  // How many elements beyond its own a block needs. A producer that is shorter than the host counts as one.
  [[nodiscard]] int64_t halo(size_t axis) const {
    int64_t most = 0;
    for (const auto& [name, followers] : members_) {
      const Follower& follower = followers.at(axis);
      const bool is_shorter =
          2 * likely_extent(draft_.stage(name).stage.axes[follower.axis].extent()) <= extent(axis);
      most = std::max({most, follower.length() - 1, int64_t{is_shorter}});
    }
    return most;
  }

  // Whether some reduction steps from row to row of an operand whose columns lie along this axis.
  [[nodiscard]] bool reduces_columns(size_t axis) const {
    return std::ranges::any_of(members_, [&](const auto& member) {
      const ScheduledStage& stage = draft_.stage(member.first);
      const Axis& own = stage.stage.axes[member.second.at(axis).axis];
      return std::ranges::any_of(loads_in(terms_of(stage)), [&](const Expr& load) {
        return !load->args.empty() && ir::same(load->args.back(), own) &&
               std::ranges::any_of(stage.stage.reduction_axes,
                                   [&](const Axis& step) { return ir::uses(load, step); });
      });
    });
  }

  // Whether some product reads the same elements all along this axis.
  [[nodiscard]] bool is_product_row(size_t axis) const {
    return std::ranges::any_of(members_, [&](const auto& member) {
      const ScheduledStage& stage = draft_.stage(member.first);
      const Axis& own = stage.stage.axes[member.second.at(axis).axis];
      return is_matrix_product(stage.stage) &&
             std::ranges::any_of(loads_in(terms_of(stage)),
                                 [&](const Expr& load) { return !ir::uses(load, own); });
    });
  }

  // What the members write, and what their reductions pass over, for one element along each of `axes`.
  [[nodiscard]] int64_t bytes(std::span<const size_t> axes) const {
    int64_t total = 1;
    for (const auto& [name, followers] : members_) {
      const Stage& stage = draft_.stage(name).stage;
      int64_t elements = likely_count(stage.axes);
      for (const size_t axis : axes)
        elements /= std::max<int64_t>(likely_extent(stage.axes[followers.at(axis).axis].extent()), 1);
      total += (elements + (stage.reducer ? likely_count(stage.reduction_axes) : 0)) *
               size_in_bytes(stage.results[0].dtype);
    }
    return total;
  }

  // Whether a block should hold all of the last of these axes.
  [[nodiscard]] bool is_better_whole(const std::vector<size_t>& axes) const {
    const auto others = std::span(axes).first(axes.size() - 1);
    if (std::ranges::any_of(others, [&](size_t axis) { return halo(axis) > 0; })) return true;
    if (has_product_) return is_contiguous(axes.back()) || halo(axes.back()) > 0;
    const CacheSizes& caches = draft_.target.caches;
    return bytes(others) <= (is_contiguous(axes.back()) ? caches.l2 / 2 : caches.l1) &&
           (!is_parallel() || count(others) >= int64_t{2} * draft_.target.threads);
  }

  const Draft& draft_;
  Stage host_;
  Members members_;
  bool has_product_ = false;
  double work_ = 0;
};

bool shares_an_operand(const Draft& draft, const std::string& name, const Members& members) {
  return std::ranges::any_of(tensors_read(draft.stage(name).stage), [&](const Tensor& tensor) {
    return std::ranges::any_of(members, [&](const auto& member) {
      return contains(tensors_read(draft.stage(member.first).stage), tensor.name(), &Tensor::name);
    });
  });
}

bool may_join(const Draft& draft, const std::string& name, const Members& members) {
  const Stage& stage = draft.stage(name).stage;
  const Names readers = draft.readers(name);
  return stage.kind == StageKind::compute && likely_count(stage.axes) > 0 &&
         std::ranges::all_of(readers, [&](const std::string& reader) { return members.contains(reader); }) &&
         (!readers.empty() || shares_an_operand(draft, name, members));
}

std::pair<Members, std::optional<Shape>> gather(Draft& draft, const std::string& host,
                                                const Names& candidates) {
  Members members = {{host, own_axes(draft.stage(host).stage)}};
  std::optional<Shape> shape;
  const CacheSizes& caches = draft.target.caches;
  for (const std::string& name : candidates | std::views::reverse) {
    if (!may_join(draft, name, members)) continue;
    Members more = members;
    more[name] = followers_of(draft, name, host, members);
    const Group group(draft, host, more);
    const std::optional<Shape> next = group.shape();
    if (!next || (shape && next->axes != shape->axes && next->bytes > caches.l2 / 2)) continue;
    // A small table stays in the cache wherever it is made, and is no reason to change the host's order.
    const Stage& stage = draft.stage(name).stage;
    const bool is_small =
        !stage.reducer && likely_count(stage.axes) * size_in_bytes(stage.results[0].dtype) <= caches.l2 / 2;
    // Nor is a product that only shares an operand, and would lose its long rows.
    const bool is_other_product = draft.readers(name).empty() && is_matrix_product(stage);
    if ((is_small || is_other_product) && !group.is_leading(next->axes)) continue;
    members = std::move(more);
    shape = next;
  }
  return {members, shape};
}

}  // namespace

std::map<std::string, Scope> form_group(Draft& draft, const std::string& host, const Names& candidates) {
  const Stage stage = draft.stage(host).stage;
  const auto has_dot = [](const Loop& loop) {
    return !loop.is_reduction && loop.name.find('.') != std::string::npos;
  };
  if (stage.kind == StageKind::script || likely_count(stage.axes) == 0 ||
      std::ranges::any_of(draft.stage(host).loops, has_dot))
    return {{host, {}}};
  const auto [members, shape] = gather(draft, host, candidates);
  // A product makes its elementwise operands in blocks of its own choosing.
  const auto is_other_reduction = [&](const auto& member) {
    return member.first != host && draft.stage(member.first).stage.reducer;
  };
  if (!shape || (is_matrix_product(stage) && std::ranges::none_of(members, is_other_reduction)) ||
      !draft.choose(host, "fuse_producers", true))
    return {{host, {}}};

  const Group group(draft, host, members);
  const size_t last = shape->axes.back();
  const std::string along = stage.axes[last].name();
  const auto usual = static_cast<int>(shape->block);
  const auto whole = static_cast<int>(group.extent(last));
  const int block = draft.choose(host, "block",
                                 {std::max(usual / 4, 1), std::max(usual / 2, 1),
                                  std::min(usual, whole / 2 + 1) * 2, std::min(usual, whole / 4 + 1) * 4},
                                 usual);

  std::vector<NamedLoop> outer;
  Names order;
  for (const size_t axis : shape->axes)
    outer.push_back({order.emplace_back(stage.axes[axis].name()), group.extent(axis)});
  for (const Axis& axis : stage.axes) {
    if (!contains(order, axis.name())) order.push_back(axis.name());
  }
  draft.order(host, order);
  if (block > 1 || shape->slides) {
    draft.add(Schedule().split(host, along, block));
    outer.back() = {along + ".outer", parts(whole, block)};
  }
  if (block > 1 && !shape->slides) {
    // Inside a block, the loops follow the host's memory again.
    Names inside;
    for (const Axis& axis : stage.axes) {
      if (axis.name() == along) inside.push_back(along + ".inner");
      if (axis.name() != along && !contains(outer, axis.name(), &NamedLoop::name))
        inside.push_back(axis.name());
    }
    draft.order(host, inside);
  }
  const std::string blocks = group.is_parallel() ? draft.share(host, outer) : outer.back().name;
  const Site site = {host, shape->slides ? along + ".inner" : blocks};

  Scope common = {.site = site, .may_use_threads = false};
  std::ranges::copy(members | std::views::keys, std::back_inserter(common.neighbours));
  std::map<std::string, Scope> scopes = {{host, common}};
  scopes[host].outer_loops = draft.stage(host).loop_position(site.loop, {}) + 1;
  for (const auto& [name, followers] : members) {
    if (name == host) continue;
    draft.add(Schedule().compute_at(name, host, site.loop));
    const ScheduledStage& guest = draft.stage(name);
    Scope& scope = scopes[name] = common;
    for (const size_t axis : shape->axes) {
      const Axis& own = guest.stage.axes[followers.at(axis).axis];
      const int64_t part = block * likely_extent(own.extent()) / whole + followers.at(axis).length() - 1;
      scope.parts[own.name()] =
          axis == last && !shape->slides ? std::clamp<int64_t>(part, 1, likely_extent(own.extent())) : 1;
    }
    if (shape->slides && !guest.is_output) draft.add(Schedule().store_at(name, host, blocks));
  }
  return scopes;
}

}  // namespace weft::planner
