// Converts LSTM, GRU and RNN to a loop for each direction. All that the inputs add to the gates is one
// product ahead of it, so a step is a product with the state, and a cell.

#include "converters/control/activations.h"
#include "converters/control/stepping.h"
#include "weft/graph/building.h"
#include "weft/graph/quantized_building.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/matmul.h"
#include "weft/operators/movement.h"
#include "weft/operators/quantized.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

// The positions of a node's inputs.
enum Input : uint8_t {
  signal,
  input_weights,
  state_weights,
  biases,
  lengths,
  first_state,
  peepholes = 7,
  scales
};

/// Element `j` of the `gate`-th stretch in a row of the cell's `input`.
using Read = std::function<Expr(size_t input, int64_t gate)>;
/// Stores a result of the cell, and reads it back.
using Give = std::function<Expr(const Expr& value)>;

/// One direction of a node.
struct Pass {
  Call c;
  int64_t direction, hidden, gates;
  bool is_quantized;
  std::span<const Activation> activations;

  /// This direction's part of an input.
  [[nodiscard]] Value part(size_t input) const {
    return gather(c, c.input(input), number(i64, static_cast<double>(direction)));
  }

  [[nodiscard]] Value stretch(const Value& x, int64_t first_gate, int64_t count) const {
    return count * hidden == x.extents()[0].as_integer()
               ? x
               : slice_axis(c, x, 0, Dim(first_gate * hidden), count * hidden);
  }

  /// `x` times the weights of some gates.
  [[nodiscard]] Value product(const Value& x, Input weights, int64_t first_gate, int64_t count) const {
    if (!is_quantized) {
      const Value w = stretch(part(weights), first_gate, count);
      return c.apply(ops::dense(x.type(), w.type().shape, true), {x, w});
    }
    const size_t scale = scales + 2 * (weights - input_weights);
    const Values chosen = c.apply(ops::choose_quantization(x.type()), {x});
    const Value bytes =
        c.apply(ops::quantize(x.type(), chosen[0].type(), chosen[1].type()), {x, chosen[0], chosen[1]});
    const Value sums = integer_product({bytes, chosen[1]}, {part(weights), part(scale + 1)}, false, c.name());
    return map(c, "multiply", {convert(c, sums, x.dtype()), map(c, "multiply", {chosen[0], part(scale)})});
  }

  /// The biases of some gates: those for the input, or those for the state.
  [[nodiscard]] Value bias(bool of_state, int64_t first_gate, int64_t count) const {
    if (!c.has_input(biases)) return broadcast(c, number(c.input(signal).dtype(), 0), {count * hidden});
    return stretch(reshape(c, part(biases), {2 * gates * hidden}), (of_state ? gates : 0) + first_gate,
                   count);
  }

  [[nodiscard]] Expr activated(size_t which, const Expr& x) const {
    const double limit = c.attributes().real("clip", 0);
    return activations[which](c.attributes().has("clip") ? clamp(x, -limit, limit) : x);
  }

  /// Applies `rule` to each unit of each row. An input that is a vector serves all rows.
  [[nodiscard]] Values cell(const std::string& name, const Values& inputs,
                            const std::function<void(const Read&, const Give&)>& rule) const {
    TensorList tensors, results;
    for (const Value& x : inputs)
      tensors.push_back(ops::declare(fmt::format("x{}", tensors.size()), x.type()));
    const Axis row("row", tensors[0].dim(0)), j("j", hidden);
    rule(
        [&](size_t i, int64_t gate) {
          return tensors[i].rank() == 1 ? tensors[i](gate * hidden + j) : tensors[i](row, gate * hidden + j);
        },
        [&](const Expr& value) {
          return results.emplace_back(compute(fmt::format("y{}", results.size()), {row, j}, value))(row, j);
        });
    return c.apply(Operator(name, tensors, results), inputs);
  }
};

/// The next states, from what the input adds to the gates and the last ones. The first is the output.
using Step = Values (*)(const Pass& pass, const Value& added, const Values& states);

Values rnn_step(const Pass& pass, const Value& added, const Values& states) {
  return pass.cell("rnn_cell", {added, pass.product(states[0], state_weights, 0, 1)},
                   [&](const Read& x, const Give& give) { give(pass.activated(0, x(0, 0) + x(1, 0))); });
}

// The gates are input, output, forget and cell.
Values lstm_step(const Pass& pass, const Value& added, const Values& states) {
  const bool peeps = pass.c.has_input(peepholes);
  Values inputs = {added, pass.product(states[0], state_weights, 0, 4), states[1]};
  if (peeps) inputs.push_back(reshape(pass.c, pass.part(peepholes), {3 * pass.hidden}));
  const Values next = pass.cell("lstm_cell", inputs, [&](const Read& x, const Give& give) {
    const auto gate = [&](int64_t which, const Expr& memory) {
      const Expr sum = x(0, which) + x(1, which);
      return pass.activated(0, peeps ? sum + x(3, which) * memory : sum);
    };
    const Expr before = x(2, 0), enters = gate(0, before);
    const Expr stays = flag(pass.c, "input_forget") ? 1 - enters : gate(2, before);
    const Expr memory = give(stays * before + enters * pass.activated(1, x(0, 3) + x(1, 3)));
    give(gate(1, memory) * pass.activations[2](memory));
  });
  return {next[1], next[0]};
}

// The gates are update, reset and candidate.
Values gru_step(const Pass& pass, const Value& added, const Values& states) {
  const bool resets_late = flag(pass.c, "linear_before_reset");
  const auto gate = [&](const Read& x, int64_t which) {
    return pass.activated(0, x(0, which) + x(1, which));
  };
  Values inputs = {added, pass.product(states[0], state_weights, 0, resets_late ? 3 : 2), states[0]};
  if (resets_late) {
    inputs.push_back(pass.bias(true, 2, 1));
  } else {
    const Value reset =
        pass.cell("gru_reset", inputs, [&](const Read& x, const Give& give) { give(gate(x, 1) * x(2, 0)); });
    inputs.push_back(pass.product(reset, state_weights, 2, 1));
  }
  return pass.cell("gru_cell", inputs, [&](const Read& x, const Give& give) {
    const Expr candidate =
        pass.activated(1, x(0, 2) + (resets_late ? gate(x, 1) * (x(1, 2) + x(3, 0)) : x(3, 0)));
    give((1 - gate(x, 0)) * candidate + gate(x, 0) * x(2, 0));
  });
}

struct Kind {
  Step step;
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  bool is_quantized = false;
};

Value all_biases(const Pass& pass) {
  Value of_state = pass.bias(true, 0, pass.gates);
  // There the reset gate multiplies the candidate's.
  if (pass.gates == 3 && flag(pass.c, "linear_before_reset"))
    of_state = concat(
        pass.c, {pass.bias(true, 0, 2), broadcast(pass.c, number(of_state.dtype(), 0), {pass.hidden})}, 0);
  return map(pass.c, "add", {pass.bias(false, 0, pass.gates), of_state});
}

// Gives the outputs of all steps, and then the last states. Past the end of a sequence its states stay, and
// its outputs are 0.
Values run_pass(const Pass& pass, Step step, const Value& x, const Values& initial, bool from_end) {
  Call c = pass.c;
  const Dim& steps = x.extents()[0];
  const Value added = map(c, "add", {pass.product(x, input_weights, 0, pass.gates), all_biases(pass)});
  const Value zero = number(x.dtype(), 0);
  Value ends;
  if (c.has_input(lengths))
    ends = convert(c, unsqueeze(c, checked_lengths(c, c.input(lengths), x.extents()[1], steps), {1}), i64);
  Values results = repeat_for(c, steps, initial, [&](const Value& iteration, const Values& states) {
    Values next = step(pass, step_of(c, added, iteration, from_end), states);
    next.push_back(next[0]);
    if (!ends.defined()) return next;
    const Value time =
        from_end ? map(c, "subtract", {filled_with(c, steps - 1, 1, i64), iteration}) : iteration;
    for (size_t i = 0; i < next.size(); ++i)
      next[i] =
          map(c, "where", {map(c, "less", {time, ends}), next[i], i < states.size() ? states[i] : zero});
    return next;
  });
  std::rotate(results.begin(), results.end() - 1, results.end());
  if (from_end) results[0] = reversed(c, results[0], 0);
  // As in ONNX Runtime, an empty sequence ends in zeros.
  for (Value& last : std::span(results).subspan(1)) {
    if (ends.defined()) last = map(c, "where", {map(c, "equal", {ends, number(i64, 0)}), zero, last});
  }
  return results;
}

int64_t checked_hidden_size(Call c, const Kind& kind, int64_t directions) {
  const Value &x = c.input(signal), &w = c.input(input_weights), &r = c.input(state_weights);
  if (x.rank() != 3 || !is_float(x.dtype()))
    fail("its input must be floats with three axes, unlike {}", type_text(x));
  const size_t depth = kind.is_quantized ? 1 : 2;
  const int64_t hidden = r.rank() == 3 ? r.type().fixed().shape[depth] : 0;
  for (const Value& weights : {w, r}) {
    if (weights.rank() != 3 || hidden == 0 || hidden != c.attributes().integer("hidden_size", hidden) ||
        weights.extents()[0].as_integer() != directions ||
        weights.extents()[3 - depth].as_integer() != kind.gates * hidden) {
      fail("the weights {} and {} do not suit {} gates of {} units in {} directions", type_text(w),
           type_text(r), kind.gates, c.attributes().integer("hidden_size", hidden), directions);
    }
  }
  return hidden;
}

Values recurrence(Call c, const Kind& kind) {
  const size_t way = c.attributes().choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == 2 ? 2 : 1, hidden = checked_hidden_size(c, kind, directions);
  const std::vector<Activation> activations = activations_of(c, kind.activations, directions);
  const size_t batch_axis = flag(c, "layout") ? 0 : 1;
  const Value x = moved_axis(c, c.input(signal), batch_axis, 1);
  const Dim& batch = x.extents()[1];

  std::vector<std::vector<Value>> outputs(1 + kind.states);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const size_t count = kind.activations.size();
    const Pass pass = {
        c,          direction,         hidden,
        kind.gates, kind.is_quantized, std::span(activations).subspan(direction * count, count)};
    Values initial;
    for (size_t input = first_state; initial.size() < kind.states; ++input) {
      initial.push_back(
          c.has_input(input)
              ? reshape(c, slice_axis(c, c.input(input), 1 - batch_axis, Dim(direction), 1), {batch, hidden})
              : broadcast(c, number(x.dtype(), 0), {batch, hidden}));
    }
    const Values results = run_pass(pass, kind.step, x, initial, way == 1 || direction == 1);
    for (size_t i = 0; i < results.size(); ++i) outputs[i].push_back(unsqueeze(c, results[i], {-3}));
  }
  Values joined;
  for (const std::vector<Value>& parts : outputs) {
    const Value y = parts.size() == 1 ? parts[0] : concat(c, parts, -3);
    joined.push_back(batch_axis == 0 ? moved_axis(c, y, y.rank() - 2, 0) : y);
  }
  return joined;
}

OnnxConverter converter_for(const Kind& kind) {
  return [kind](Call c) { return recurrence(c, kind); };
}

}  // namespace

Family recurrent_family() {
  return {{"RNN", converter_for({rnn_step, 1, 1, {"Tanh"}})},
          {"GRU", converter_for({gru_step, 3, 1, {"Sigmoid", "Tanh"}})},
          {"LSTM", converter_for({lstm_step, 4, 2, {"Sigmoid", "Tanh", "Tanh"}})}};
}

Family microsoft_recurrent_family() {
  return {{"DynamicQuantizeLSTM", converter_for({lstm_step, 4, 2, {"Sigmoid", "Tanh", "Tanh"}, true})}};
}

}  // namespace weft::onnx_import
