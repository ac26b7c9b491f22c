// For each directive: the loops that it makes, and what it refuses.

#include "support/checks.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/generators/jit.h"
#include "weft/runtime/files.h"
#include "weft/schedules/lower.h"

namespace weft::test {
namespace {

// y(i) = a(i) + a(i + 1), where a = 2x.
Operator pairs(const Dim& n = 10) {
  const Tensor x = input("x", i32, {n + 1}), like = input("like", i32, {n});
  const Axis k("k", n + 1), i("i", n);
  const Tensor a = compute("a", k, x(k) * 2);
  return {"pairs", {x, like}, compute("y", i, a(i) + a(i + 1))};
}

Operator product(int m = 2, int n = 2, int k = 4) {
  const Tensor a = input("a", i32, {m, k}), b = input("b", i32, {k, n});
  const Axis i("i", m), j("j", n), r("k", k);
  return {"product", {a, b}, compute("c", {i, j}, sum(a(i, r) * b(r, j), r))};
}

// y(i) = the sum of row i of x, less `second`.
Operator two_reductions(const std::function<Tensor(const Tensor& x, const Axis& i)>& second) {
  const Tensor x = input("x", i32, {2, 6});
  const Axis i("i", 2), j("j", 6);
  return {"two", x, compute("y", i, compute("a", i, sum(x(i, j), j))(i) - second(x, i)(i))};
}

Operator sum_and_maximum(int count) {
  return two_reductions([&](const Tensor& x, const Axis& i) {
    const Axis k("k", count);
    return compute("b", i, max_over(x(i, k), k));
  });
}

std::string loops(const Operator& op, const Schedule& schedule) {
  // The checks of named sizes hold this file's path.
  const auto unless_assert = [](const Stmt& each) {
    return each.as<stmt::Assert>() != nullptr ? Stmt() : each;
  };
  return to_string(ir::rewrite(lower(op, schedule).body, unless_assert));
}

std::string refusal_of(const Operator& op, const Schedule& schedule) {
  return refusal([&] { return lower(op, schedule); });
}

struct Nest {
  const char* name;
  Operator op;
  Schedule schedule;
};

std::vector<Nest> nests() {
  const Schedule s;
  const Schedule inlined = s.compute_inline("a");
  const Schedule placed = s.compute_at("a", "y", "i");
  const Tensor x = input("x", f32, {6});
  const Axis i("i", 8), j("j", 6), two("i", 2);
  const Operator padded("pad", x, compute("y", i, select(i >= 1 && i <= 6, x(i - 1), 0)));
  const Tensor grid = compute("grid", {two, j}, x(j) + two);
  const Operator flipped("flip", x, compute("y", {j, two}, grid(two, j)));
  const Operator clamped("clamp", x, compute("y", i, x(clamp(i - 1, 0, 5))));
  const Operator scaled("scale", x, compute("y", {two, j}, exp(x(j)) + two));
  const Operator both("both", x, {grid, compute("y", {two, j}, grid(two, j) * 2)});
  return {
      {"none", pairs(), s},
      {"compute_inline", pairs(), inlined},
      {"split", pairs(), inlined.split("y", "i", 4)},
      {"split_into", pairs("n"), s.split_into("y", "i", 3).compute_at("a", "y", "i.outer")},
      {"split of a named size", pairs("n"), inlined.vectorize("y", "i", 4)},
      {"guard_tail", pairs(), inlined.unroll("y", "i", 4).guard_tail("y", "i")},
      {"tile and parallel", product(4, 4, 1), s.tile("c", {"i", "j"}, {2, 2}).parallel("c", "i.outer")},
      {"fuse", product(), s.fuse("c", {"i", "j"}, "both")},
      {"reorder", product(), s.reorder("c", {"k", "j"})},
      {"compute_at and store_in_registers", pairs(), placed.store_in_registers("a")},
      {"store_root", pairs(), placed.store_root("a")},
      {"store_at", pairs(),
       s.split("y", "i", 5).compute_at("a", "y", "i.inner").store_at("a", "y", "i.outer")},
      {"bound", pairs(), placed.bound("a", "k")},
      {"storage_order and align_storage", flipped,
       s.storage_order("grid", {"j", "i"}).align_storage("grid", "i", 4)},
      {"cache_read", product(), s.cache_read("c", "a", "row").compute_at("row", "c", "i")},
      {"cache_write", product(), s.cache_write("c", "total").compute_at("total", "c", "j")},
      {"rfactor", product(1, 1, 10),
       s.split("c", "k", 4).rfactor("c", "k.inner", "lanes").vectorize("lanes", "k.inner")},
      {"prefetch", product(), s.prefetch("c", "i", "a", 1)},
      {"partition", padded, s.split("y", "i", 2).partition("y", "i.outer")},
      {"partition of a clamp", clamped, s.split("y", "i", 2).partition("y", "i.outer")},
      {"register_tile and pack", product(2, 4),
       s.register_tile("c", {"i", "j"}, {2, 2}, 2).pack("c", "b", "panels")},
      {"accumulate", product(), s.reorder("c", {"k", "j"}).accumulate("c", "k")},
      {"a vectorized reduction", product(1, 1, 8), s.vectorize("c", "k", 4)},
      {"compute_inline of a reduction", product(), s.cache_write("c", "total").compute_inline("total")},
      {"compute_inline of two reductions", sum_and_maximum(6), s.compute_inline("a").compute_inline("b")},
      {"compute_inline of a short reduction", sum_and_maximum(2), s.compute_inline("a").compute_inline("b")},
      {"register_tile across the rows", product(4, 4, 2), s.register_tile("c", {"j", "i"}, {4, 4}, 4)},
      {"precompute", scaled, s.precompute("y", "i", "part")},
      {"compute_at of an output", both, s.compute_at("grid", "y", "i")},
  };
}

TEST(Directives, MakeTheLoopsInTheGoldenFile) {
  std::string text;
  for (const Nest& nest : nests())
    text += std::string("# ") + nest.name + "\n" + loops(nest.op, nest.schedule) + "\n";
  if (std::getenv("WEFT_UPDATE_GOLDEN") != nullptr) write_file("schedules/loops.golden", text);
  EXPECT_EQ(text, read_file("schedules/loops.golden"));
}

TEST(Directives, AnUnknownNameListsThoseThatExistWithTheUsersLine) {
  const Schedule wrong_stage = Schedule().split("why", "i", 2);
  const std::string line = "directive_test.cpp:" + std::to_string(__LINE__ - 1);
  EXPECT_THAT(refusal_of(pairs(), wrong_stage),
              says(line, R"(split("why", "i", 2))", "no stage 'why'", "'a', 'y'"));
  EXPECT_THAT(refusal_of(pairs(), Schedule().split("y", "i", 2).unroll("y", "i.iner")),
              says("no loop 'i.iner'", "Did you mean 'i.inner'?", "'i.outer', 'i.inner'"));
  EXPECT_THAT(refusal_of(pairs(), Schedule().compute_at("a", "y", "i").split("y", "i", 2)),
              says("compute_at", "no loop 'i'"));
  EXPECT_THAT(refusal_of(pairs(), Schedule().bound("a", "i")), says("no axis 'i'", "'k'"));
  EXPECT_THAT(refusal_of(pairs(), Schedule().cache_read("y", "x", "copy")), says("no operand 'x'", "'a'"));
  EXPECT_THAT(refusal_of(pairs(), Schedule().prefetch("y", "i", "z", 1)),
              says("no tensor 'z'", "'x', 'like', 'a'"));
  EXPECT_THAT(refusal_of(pairs(), Schedule().guard_tail("y", "i")), says("'i' has not been split"));
}

TEST(Directives, RefuseLoopsThatCannotBeMade) {
  const Schedule s;
  EXPECT_THAT(refusal_of(pairs(), s.split_into("y", "i", 0)), says("parts must be from 1 to 4096, not 0"));
  EXPECT_THAT(refusal_of(pairs(), s.split("y", "i", 0)), says("at least 1, not 0"));
  EXPECT_THAT(refusal_of(product(), s.tile("c", {"i", "j"}, {2})), says("takes 2 numbers, not 1"));
  EXPECT_THAT(refusal_of(product(), s.fuse("c", {"j", "i"}, "f")), says("'i' is not directly inside 'j'"));
  EXPECT_THAT(refusal_of(product(), s.fuse("c", {"j", "k"}, "f")),
              says("only one of 'j' and 'k' is a reduction loop"));
  EXPECT_THAT(refusal_of(product(), s.fuse("c", {"i", "j"}, "k")), says("already had a loop named 'k'"));
  EXPECT_THAT(refusal_of(product(), s.reorder("c", {"i", "i"})), says("'i' is named twice"));
  EXPECT_THAT(refusal_of(product(), s.unroll("c", "i").split("c", "i", 2)),
              says(R"(taken by unroll("c", "i"))"));
  EXPECT_THAT(refusal_of(product(), s.vectorize("c", "i").parallel("c", "j")),
              says("inside the vectorized loop 'i'"));
  EXPECT_THAT(refusal_of(pairs("n"), s.vectorize("y", "i")),
              says("extent of 'i' is n", "split the loop first"));
  EXPECT_THAT(refusal_of(pairs(1000), s.vectorize("y", "i")), says("1000 iterations", "at most 256 lanes"));
  EXPECT_THAT(refusal_of(pairs(100000), s.unroll("y", "i")), says("100000 copies"));
}

TEST(Directives, RefusePlacesThatCannotBe) {
  const Schedule s;
  EXPECT_THAT(refusal_of(pairs(), s.compute_inline("y")), says("'y' is an output"));
  EXPECT_THAT(refusal_of(pairs(), s.compute_at("a", "a", "k")), says("'a' does not depend on 'a'"));
  EXPECT_THAT(refusal_of(pairs(), s.unroll("a", "k").compute_inline("a")), says("unroll", "'a' is inlined"));
  EXPECT_THAT(refusal_of(pairs(), s.vectorize("y", "i").compute_at("a", "y", "i")),
              says("inside the vectorized loop"));
  EXPECT_THAT(refusal_of(pairs(), s.store_at("a", "y", "i")),
              says("at or outside the loop where it is computed"));
  EXPECT_THAT(refusal_of(pairs("n"), s.store_in_registers("a")), says("no constant bound"));
  EXPECT_THAT(refusal_of(pairs(100000), s.store_in_registers("a")), says("400004 bytes"));
  EXPECT_THAT(refusal_of(pairs(), s.cache_write("y", "x")), says("the name 'x' is taken"));
  EXPECT_THAT(refusal_of(product(), s.cache_write("c", "d").unroll("d", "k").compute_inline("d")),
              says("'d' is a reduction", "loops of its own"));
  const Schedule both = s.compute_inline("a").compute_inline("b");
  EXPECT_THAT(refusal_of(sum_and_maximum(5), both), says("'y' already reduces over other extents"));
  EXPECT_THAT(refusal_of(sum_and_maximum(6), s.compute_inline("a").unroll("y", "j").compute_inline("b")),
              says("inline both first"));
  const Operator with_position = two_reductions([](const Tensor& x, const Axis& i) {
    const Axis k("k", 6);
    return compute_tuple({"b", "at"}, i, argmax(x(i, k), k))[1];
  });
  EXPECT_THAT(refusal_of(with_position, both), says("only sums, products, minima and maxima"));
  EXPECT_THAT(refusal_of(product(), s.accumulate("c", "i")), says("'i' is not a reduction loop"));
  EXPECT_THAT(refusal_of(product(), s.register_tile("c", {"k"}, {2}, 1)), says("a tile is made of results"));
  EXPECT_THAT(refusal_of(product(), s.precompute("c", "i", "part")), says("repeat no work in 'c'"));
  EXPECT_THAT(refusal_of(product(), s.pack("c", "b", "a")), says("the name 'a' is taken"));
  EXPECT_THAT(refusal_of(product(), s.split("c", "k", 2).cache_write("c", "d")),
              says("the reduction moves to 'd'"));
  EXPECT_THAT(refusal_of(product(), s.rfactor("c", "i", "d")), says("'i' is not a reduction loop"));
}

TEST(Directives, RefuseABufferThatParallelIterationsWouldShare) {
  EXPECT_THAT(refusal_of(pairs(), Schedule().parallel("y", "i").compute_at("a", "y", "i").store_root("a")),
              says("store_root", "the result would change", "parallel loop 'i'", "race"));
}

TEST(Schedule, IsAValueThatServesManyOperators) {
  const Schedule base = Schedule().split("y", "i", 4);
  const Schedule more = base.vectorize("y", "i.inner");
  EXPECT_EQ(base.directives().size(), 1U);
  for (const int n : {3, 17}) {
    const std::vector<Buffer> inputs = {random_buffer({i32, {n + 1}}), Buffer(i32, {n})};
    EXPECT_TRUE(agrees(jit(pairs(n), more)(inputs)[0], interpret(pairs(n), inputs)[0]));
  }
}

TEST(ScheduleJson, ReadsVersion1AsUsersSaveIt) {
  const std::string stored = read_file("schedules/schedule_v1.json");
  const std::string code =
      "Schedule()\n"
      "    .tile(\"c\", {\"i\", \"j\"}, {6, 16})\n"
      "    .fuse(\"c\", {\"i.outer\", \"j.outer\"}, \"größe \\\"t\\\"\")\n"
      "    .compute_root(\"c\")";
  EXPECT_EQ(to_string(Schedule::from_json(stored)), code);
  EXPECT_EQ(Schedule::from_json(stored).to_json(), stored);
  EXPECT_EQ(to_string(Schedule::from_json(R"({"format": "weft-schedule", "version": 1, "directives": [
                {"directive": "vectorize", "stage": "y", "names": ["j"], "numbers": [8]},
                {"directive": "unroll", "stage": "y", "names": ["i"], "numbers": [2]}]})")),
            to_string(Schedule().vectorize("y", "j", 8).unroll("y", "i", 2)));
  EXPECT_EQ(to_string(Schedule::from_json("\xEF\xBB\xBF// a note\r\n" + stored + "\r\n")), code);
}

TEST(ScheduleJson, NamesWhatIsWrong) {
  const auto read = [](const std::string& directives, const std::string& version = "1") {
    return refusal([&] {
      return Schedule::from_json(R"({"format": "weft-schedule", "version": )" + version +
                                 R"(, "directives": [)" + directives + "]}");
    });
  };
  EXPECT_THAT(read("", "2"), says("has version 2", "reads version 1"));
  EXPECT_THAT(read("{"), says("cannot read the schedule", "line 1"));
  EXPECT_THAT(read(R"({"directive": "splat", "stage": "y"})"), says("directive 1", "Did you mean 'split'?"));
  EXPECT_THAT(read(R"({"directive": "split", "stage": "y", "names": ["i"]})"),
              says("takes 1 numbers, not 0"));
  EXPECT_THAT(read(R"({"directive": "fuse", "stage": "y"})"), says("more than 1 names"));
  EXPECT_THAT(read(R"({"directive": "unroll", "stage": "y", "name": ["i"]})"), says("key 'name' is unknown"));
  for (const std::string number : {"2.5", "4294967300", "\"4\""}) {
    EXPECT_THAT(read(R"({"directive": "split", "stage": "y", "names": ["i"], "numbers": [)" + number + "]}"),
                says("32-bit integers"));
  }
  EXPECT_THAT(refusal([] { return Schedule::from_json("[]"); }), says("weft-schedule"));
}

// Faults that users met in similar tools.

TEST(KnownFaults, AParallelReductionLoopIsRefusedAndRfactorGivesTheSums) {
  EXPECT_THAT(refusal_of(product(), Schedule().parallel("c", "k")),
              says("the result would change", "rfactor"));
  const std::vector<int> eight = {1, 2, 3, 4, 5, 6, 7, 8};
  const Kernel kernel = jit(product(), Schedule().rfactor("c", "k", "part").parallel("part", "k"));
  EXPECT_EQ(kernel({Buffer::of({2, 4}, eight), Buffer::of({4, 2}, eight)})[0].to_vector<int>(),
            (std::vector{50, 60, 114, 140}));
}

TEST(KnownFaults, AVectorizedSumLosesNoLane) {
  const Tensor x = input("x", f32, {128});
  const Axis r("r", 128);
  const Operator op("total", x, compute("y", {}, sum(x(r), r)));
  for (const int lanes : {3, 8, 100})
    EXPECT_EQ(
        jit(op, Schedule().vectorize("y", "r", lanes))({Buffer::of({128}, std::vector<float>(128, 1))})[0]
            .values<float>()[0],
        128);
  const Kernel kernel =
      jit(op, Schedule().split("y", "r", 8).rfactor("y", "r.inner", "lanes").vectorize("lanes", "r.inner"));
  EXPECT_EQ(kernel({Buffer::of({128}, std::vector<float>(128, 1))})[0].values<float>()[0], 128);
}

TEST(KnownFaults, AnOutputMayBeShorterThanAVector) {
  for (const Dim& n : {Dim(5), Dim("n")}) {
    const Tensor x = input("x", i32, {n});
    const Axis i("i", n);
    const Kernel kernel =
        jit(Operator("add", x, compute("y", i, x(i) + 10)), Schedule().vectorize("y", "i", 8));
    EXPECT_EQ(kernel({Buffer::of<int>({5}, {0, 1, 2, 3, 4})})[0].to_vector<int>(),
              (std::vector{10, 11, 12, 13, 14}));
  }
}

TEST(KnownFaults, AVectorizedSecondStepStaysInsideTheOutput) {
  const Axis x("x", 10), y("y", 10);
  const Tensor ones = compute("ones", {x, y}, 1);
  const Operator op("line", {}, compute("out", {x, y}, select(x == 0, 0, ones(x, y))));
  std::vector<int> memory(108, 7);
  Context context(1);
  jit(op, Schedule().vectorize("ones", "y", 8).vectorize("out", "y", 8))
      .run(context, {}, {Buffer::borrow({i32, {10, 10}}, memory.data())});
  std::vector<int> expected(10, 0);
  expected.resize(100, 1);
  expected.resize(108, 7);
  EXPECT_EQ(memory, expected);
}

TEST(KnownFaults, AStageThatFeedsASecondOutputNamesIt) {
  const Tensor d = input("d", i32, {2, 3});
  const Axis i("i", 2), j("j", 3);
  const Tensor a = compute("a", {i, j}, d(i, j) + 1);
  const Operator op("two", d, {compute("column", i, a(i, 0)), compute("all", {i, j}, a(i, j) + 2)});
  EXPECT_THAT(refusal_of(op, Schedule().compute_at("a", "all", "i")), says("'a' is also read by 'column'"));
  const std::vector<Buffer> outputs = jit(op)({Buffer::of<int>({2, 3}, {0, 1, 2, 3, 4, 5})});
  EXPECT_EQ(outputs[0].to_vector<int>(), (std::vector{1, 4}));
  EXPECT_EQ(outputs[1].to_vector<int>(), (std::vector{3, 4, 5, 6, 7, 8}));
}

TEST(KnownFaults, AReductionBySubtractionKeepsItsOrder) {
  const auto minus = [](const Reducer::Tuple& a, const Reducer::Tuple& b) {
    return Reducer::Tuple{a[0] - b[0]};
  };
  const Axis r("r", 8);
  const Operator op("fold", {}, compute("y", {}, Reducer("minus", {0}, minus)({r + 1}, r)));
  const Schedule halves = Schedule().split("y", "r", 4);
  EXPECT_EQ(jit(op, halves)({})[0].values<int>()[0], -36);
  EXPECT_EQ(jit(op)({})[0].values<int>()[0], -36);
  EXPECT_THAT(refusal_of(op, halves.rfactor("y", "r.outer", "half")),
              says("the result would change", "fixed order"));
  EXPECT_THAT(refusal_of(op, halves.reorder("y", {"r.inner", "r.outer"})), says("the result would change"));
  EXPECT_THAT(refusal([&] { return Reducer("minus", {0}, minus, Order::any); }),
              says("'minus' is marked Order::any"));
}

TEST(Directives, SizeABufferByAQuotientOfANamedSizeAndNotByItsRange) {
  const Dim n("n");
  const Tensor x = input("x", i32, {2, n});
  const Axis i("i", 2), j("j", n / 8);
  const Tensor t = compute("t", {i, j}, x(i, j * 8) + 1);
  const Operator op("eighths", x, compute("y", {i, j}, t(i, j) * 2));
  EXPECT_THAT(loops(op, Schedule().compute_at("t", "y", "i")), says("allocate t: i32[1, n // 8]"));
}

}  // namespace
}  // namespace weft::test
