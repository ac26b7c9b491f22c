// Packs block-quantized weights a word of 32 bits for each column, and stages activations to suit those
// words.

#include "blocks/variant.h"

#include "weft/dsl/compute.h"
#include "weft/dsl/script.h"
#include "weft/operators/authoring/block_parts.h"
#include "weft/operators/authoring/defining.h"
#include "weft/schedules/register_tile.h"

namespace weft::recipes {
namespace {

constexpr int64_t word_bytes = 4, longest_run = 32;
// The codes of half a word can be turned into floats where they lie, with no shift.
constexpr int half_word_bits = 16;

/// The activations as the sums read them.
struct Staged {
  Tensor values;
  Tensor steps;    ///< What an integer of each run stands for. Undefined for floats.
  Tensor offsets;  ///< The sum of each run, times the zero point if all blocks have the same.
};

class Variant {
 public:
  Variant(const Operator& op, int panel, bool takes_bytes)
      : op_(op),
        w_(ops::BlockMatrix::of(op)),
        flat_(op.outputs()[0].shape()),
        panel_(panel),
        is_integer_(op.attributes().integer("rounds_x", 0) != 0),
        run_(std::min(w_.block, longest_run)),
        runs_(parts(w_.depth, run_)),
        in_a_byte_(8 / w_.bits),
        in_a_word_(word_bytes * in_a_byte_),
        digits_(is_integer_ && w_.bits == 8 && !takes_bytes ? 2 : 1),
        inputs_(op.inputs()) {}

  Plan plan() {
    pack_codes();
    for (size_t i = 2; i < inputs_.size(); ++i) pack_blocks(i);
    const Staged staged = is_integer_ ? staged_integers() : staged_floats();
    const Axis& row = flat_.row;
    const Axis c("c", w_.rows), run("run", runs_), digit("digit", digits_), j("j", run_);
    const Expr term = is_integer_ ? integer_term(staged, c, run, digit, j)
                                  : float_codes(c)(c, run * run_ + j) * staged.values(row, run, j);
    const Tensor dot = compute("dot", {row, c, run, digit}, sum(term, j));

    const auto of_block = [&](size_t input) {
      return cast(f32, inputs_[input](c / panel_, run / (w_.block / run_), c % panel_));
    };
    const Expr whole =
        cast(f32, digits_ == 1 ? dot(row, c, run, 0) : dot(row, c, run, 0) + dot(row, c, run, 1) * 16);
    const Expr offset = w_.zeros ? of_block(3) * staged.offsets(row, run) : staged.offsets(row, run);
    const Expr centered = (is_integer_ ? whole * staged.steps(row, run) : whole) + offset;
    const Tensor total = compute("sum", {row, c}, sum(centered * of_block(2), run));
    const Tensor y = compute("y", flat_.axes, total(flat_.row_at_axes, flat_.axes.back()));
    return {Operator(op_.name(), inputs_, y, op_.where()), {}, packers_, unpackers_};
  }

 private:
  void add_packer(size_t position, const Axes& axes, const Expr& value) {
    const Tensor packed = compute("packed", axes, value);
    const Tensor& plain = op_.inputs()[position];
    packers_.emplace(position, Operator("pack_block_" + plain.name(), plain, packed));
    inputs_[position] = input(plain.name(), packed.dtype(), packed.shape());
  }

  void add_unpacker(size_t position, const std::function<Expr(const std::vector<Axis>&)>& element) {
    const std::vector<Axis> axes = axes_for(op_.inputs()[position].shape());
    unpackers_.emplace(position,
                       Operator("unpack", inputs_[position], compute("plain", axes, element(axes))));
  }

  // The last panel repeats the last column.
  [[nodiscard]] Expr column(const Axis& panel, const Axis& c) const {
    return min(panel * panel_ + c, w_.rows - 1);
  }

  void pack_codes() {
    const int64_t in_a_block = w_.block / in_a_word_;
    const Axis panel("panel", parts(w_.rows, panel_)), word("word", runs_ * run_ / in_a_word_),
        c("c", panel_), byte("byte", word_bytes);
    const auto byte_at = [&](const Expr& place) {
      return op_.inputs()[1](column(panel, c), word / in_a_block, word % in_a_block * word_bytes + place);
    };
    Expr joined = cast(i32, byte_at(0));
    for (int place = 1; place < word_bytes; ++place) joined = joined | cast(i32, byte_at(place)) << 8 * place;
    if (is_integer_) {
      add_packer(1, {panel, word, c, byte}, byte_at(byte));
    } else {
      add_packer(1, {panel, word, c}, joined);
    }
    // Words that only fill the last block are left out.
    if (w_.depth % w_.block != 0) return;
    add_unpacker(1, [&](const std::vector<Axis>& at) {
      const Expr own_word = at[1] * in_a_block + at[2] / word_bytes, place = at[2] % word_bytes;
      return is_integer_ ? inputs_[1](at[0] / panel_, own_word, at[0] % panel_, place)
                         : cast(u8, inputs_[1](at[0] / panel_, own_word, at[0] % panel_) >> 8 * place & 255);
    });
  }

  void pack_blocks(size_t position) {
    const Axis panel("panel", parts(w_.rows, panel_)), block("block", w_.blocks()), c("c", panel_);
    add_packer(position, {panel, block, c}, op_.inputs()[position](column(panel, c), block));
    add_unpacker(position, [&](const std::vector<Axis>& at) {
      return inputs_[position](at[0] / panel_, at[1], at[0] % panel_);
    });
  }

  // Zeros fill the last run.
  [[nodiscard]] Expr activation(const Expr& row, const Expr& k) const {
    ops::Indices at = flat_.element(k);
    for (size_t i = 0; i + 1 < at.size(); ++i) at[i] = ir::substitute(at[i], {{flat_.row, row}});
    return w_.depth % w_.block == 0 ? op_.inputs()[0](at) : select(k < w_.depth, op_.inputs()[0](at), 0);
  }

  [[nodiscard]] float offset_factor() const {
    return w_.zeros ? -1 : -static_cast<float>(1 << (w_.bits - 1));
  }

  // Each four neighbours meet the same bits of a word's four bytes.
  [[nodiscard]] Expr source_of(const Expr& j) const {
    return j / in_a_word_ * in_a_word_ + j % word_bytes * in_a_byte_ + j % in_a_word_ / word_bytes;
  }

  [[nodiscard]] Staged staged_integers() const {
    const Dim rows = flat_.row.extent();
    const int64_t runs_in_block = w_.block / run_;
    const auto [values, steps, offsets] = script("staging", [&](Script& s) {
      const Array counts = s.output("counts", i8, {rows, runs_, run_});
      const Array run_steps = s.output("steps", f32, {rows, runs_});
      const Array sums = s.output("offsets", f32, {rows, runs_});
      for (const Expr& row : s.range("row", rows)) {
        for (const Expr& block : s.range("block", w_.blocks())) {
          // The bits of magnitudes are ordered as they are, with NaN on top.
          Var peak = s.var("peak", 0);
          for (const Expr& j : s.range("compared", w_.block).vectorize())
            peak = max(peak, reinterpret(i32, abs(activation(row, block * w_.block + j))));
          const Expr step = s.let("step", ops::rounding_step(reinterpret(f32, peak)));
          for (const Expr& part : s.range("part", min(runs_ - block * runs_in_block, runs_in_block))) {
            const Expr run = block * runs_in_block + part;
            const Array in_order = s.scratch("in_order", i8, {run_});
            Var total = s.var("total", 0);
            for (const Expr& j : s.range("rounded", run_).vectorize()) {
              const Expr count =
                  s.let("count", cast(i32, ops::steps_in(activation(row, run * run_ + j), step)));
              in_order(j) = cast(i8, count);
              total += count;
            }
            for (const Expr& j : s.range("moved", run_).vectorize())
              counts(row, run, j) = in_order(source_of(j));
            run_steps(row, run) = step;
            sums(row, run) = cast(f32, total) * offset_factor() * step;
          }
        }
      }
      return std::array{counts, run_steps, sums};
    });
    return {values, steps, offsets};
  }

  [[nodiscard]] Expr integer_term(const Staged& staged, const Axis& c, const Axis& run, const Axis& digit,
                                  const Axis& j) const {
    Expr code =
        inputs_[1](c / panel_, run * (run_ / in_a_word_) + j / in_a_word_, c % panel_, j % word_bytes);
    if (const int64_t bits = w_.bits / digits_; bits < 8)
      code = code >> cast(u8, (j % in_a_word_ / word_bytes + digit) * bits) & ((1 << bits) - 1);
    return cast(i32, code) * cast(i32, staged.values(flat_.row, run, j));
  }

  // How far up its half of a word the code for element `k` lies.
  [[nodiscard]] Expr place_of(const Expr& k) const { return k % (half_word_bits / w_.bits) * w_.bits; }

  [[nodiscard]] Staged staged_floats() const {
    const Dim rows = flat_.row.extent();
    const auto [values, offsets] = script("staging", [&](Script& s) {
      const Array scaled = s.output("scaled", f32, {rows, runs_, run_});
      const Array sums = s.output("offsets", f32, {rows, runs_});
      for (const Expr& row : s.range("row", rows)) {
        for (const Expr& run : s.range("run", runs_)) {
          Var total = s.var("total", 0.0F);
          for (const Expr& j : s.range("j", run_).vectorize()) {
            const Expr x = s.let("x", activation(row, run * run_ + j));
            scaled(row, run, j) = x * (1 / cast(f32, 1 << place_of(j)));
            total += x;
          }
          sums(row, run) = total * offset_factor();
        }
      }
      return std::array{scaled, sums};
    });
    return {values, {}, offsets};
  }

  [[nodiscard]] Tensor float_codes(const Axis& c) const {
    const Axis k("k", runs_ * run_);
    const Expr half = inputs_[1](c / panel_, k / in_a_word_, c % panel_) >>
                      k % in_a_word_ * w_.bits / half_word_bits * half_word_bits;
    return compute("code", {c, k}, cast(f32, half & ((1 << w_.bits) - 1) << place_of(k)));
  }

  const Operator& op_;
  ops::BlockMatrix w_;
  ops::FlatRows flat_;
  int panel_;
  bool is_integer_;
  int64_t run_, runs_, in_a_byte_, in_a_word_, digits_;
  std::vector<Tensor> inputs_;
  std::map<size_t, Operator> packers_, unpackers_;
};

}  // namespace

Plan block_variant(const Operator& op, int panel, bool takes_bytes) {
  return Variant(op, panel, takes_bytes).plan();
}

}  // namespace weft::recipes
