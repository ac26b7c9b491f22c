// What `./dev demo` shows first: one operator under its default and a hand schedule, beside plain C++.

#include <fmt/core.h>

#include <random>

#include "plain.h"
#include "weft/runtime/timing.h"
#include "weft/weft.h"

using namespace weft;

// Runs the code, and keeps its text for printing.
#define SHOWN(text, ...) \
  __VA_ARGS__;           \
  const std::string text = #__VA_ARGS__

namespace {

void print_code(const char* title, const std::string& code) {
  fmt::print("{}\n\n    ", title);
  for (size_t i = 0; i < code.size(); ++i) {
    if (code.compare(i, 2, ").") == 0 || code.compare(i, 3, ") .") == 0) {
      fmt::print(")\n        ");
      i = code.find('.', i) - 1;
    } else {
      fmt::print("{}{}", code[i], code[i] == ';' ? "\n   " : "");
    }
  }
  fmt::print(";\n\n");
}

Buffer random_points(const Tensor& tensor, unsigned seed) {
  std::mt19937 random(seed);
  Buffer points(tensor.type());
  for (float& value : points.values<float>()) value = std::uniform_real_distribution<float>()(random);
  return points;
}

}  // namespace

int main() {
  const Target target = Target::host().with_threads(1);
  const int lanes = target.lanes(f32);
  // clang-format off
  SHOWN(definition,
        const Tensor a = input("a", f32, {512, 128}), b = input("b", f32, {1024, 128});
        const Axis i("i", 512), j("j", 1024), k("k", 128);
        const Tensor d = compute("d", {i, j}, sum(abs(a(i, k) - b(j, k)), k));
        const Operator distances("distances", {a, b}, {d}));
  SHOWN(directives,
        const Schedule by_hand = Schedule()
            .register_tile("d", {"i", "j"}, {4, 2 * lanes}, lanes).reorder("d", {"j.outer", "i.outer"})
            .pack("d", "b", "columns").compute_at("columns", "d", "j.outer"));
  // clang-format on
  print_code("An operator says what to compute: here the distance from each of 512 points to each of 1,024.",
             definition);
  print_code("Weft plans it by itself. A schedule, if you want one, is a separate value.", directives);

  const std::vector<Buffer> inputs = {random_points(a, 1), random_points(b, 2)};
  const Buffer expected(d.type());
  const Buffer result(d.type());
  Context context(1);
  const Kernel planned = jit(distances, target);
  const Kernel scheduled = jit(distances, by_hand, target);
  const std::vector<std::pair<const char*, std::function<void()>>> contenders = {
      {"plain C++, -O3 -march=native -ffast-math", [&] { plain_distances(inputs[0], inputs[1], expected); }},
      {"Weft, no schedule", [&] { planned.run(context, inputs, {result}); }},
      {"Weft, that schedule", [&] { scheduled.run(context, inputs, {result}); }}};

  constexpr int turns = 30;
  std::vector<std::vector<double>> seconds(contenders.size());
  for (int turn = 0; turn < turns; ++turn) {
    for (size_t each = 0; each < contenders.size(); ++each) {
      const Stopwatch watch;
      contenders[each].second();
      seconds[each].push_back(watch.seconds());
      if (each == 0 || turn > 0) continue;
      if (const auto wrong = difference(result, expected, {.relative = 1e-4})) throw Error(*wrong);
    }
  }
  fmt::print("On one thread ({}), with equal results:\n\n", target.name());
  for (size_t each = 0; each < contenders.size(); ++each) {
    fmt::print("    {:42} {:6.2f} ms {:6.2f}x\n", contenders[each].first, 1e3 * median(seconds[each]),
               median(seconds[0]) / median(seconds[each]));
  }
}
