// Compiles what `--ir funcs` prints, and runs it.

#include <dlfcn.h>

#include "halide/operators.h"
#include "halide/realizing.h"
#include "schedules/planner/random_operator.h"
#include "weft/generators/show.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"
#include "weft/schedules/recipe.h"

namespace weft::test {
namespace {

struct Case {
  Sample sample;
  Schedule schedule;
};

std::vector<Case> cases() {
  const std::vector factors = {random_buffer({f32, {13, 9}}), random_buffer({f32, {9, 37}})};
  const Schedule tiled =
      Schedule().register_tile("c", {"i", "j"}, {6, 16}, 8).unroll("c", "r", 2).pack("c", "b", "panels");
  const Tensor odd = input("a \"name\"\n", i8, {"2 n"}), places = input("class", i32, {3});
  const Axis i("int", 3);
  std::vector<Case> all = {
      {{matmul("m", "n", "k"), factors}, tiled.prefetch("c", "j.outer", "a", 1)},
      {{matmul(13, 37, 9), factors}, Schedule().vectorize("c", "r", 4)},
      {{softmax(5, "n"), {random_buffer({f32, {5, 21}})}},
       Schedule().compute_at("shares", "y", "i").compute_at("total", "y", "i").vectorize("y", "j", 8)},
      {{matmul(96, 48, 4), {random_buffer({f32, {96, 4}}), random_buffer({f32, {4, 48}})}},
       Schedule()
           .fuse("c", {"i", "j"}, "all")
           .split("c", "all", 128)
           .reorder("c", {"all.outer", "r", "all.inner"})
           .accumulate("c", "r")},
      {{halvings("rows", 7, true), {random_buffer({i32, {3, 7}})}}, {}},
      {{Operator("*/ odd", {odd, places}, compute("for", i, odd(abs(places(i))) / 3 << 1)),
        {random_buffer({i8, {101}}), random_buffer(places.type())}},
       {}},
  };
  for (unsigned seed = 0; seed < setting("WEFT_SEEDS", 6); ++seed) {
    std::mt19937 random(seed);
    const Sample sample = random_operator(random);
    all.push_back({sample, generic_schedule(sample.op, Target::host())});
  }
  return all;
}

TEST(PrintedFuncs, CompileAndGiveTheOperatorsResults) {
  const std::vector<Case> all = cases();
  std::string source = "#include <Halide.h>\n";
  for (size_t i = 0; i < all.size(); ++i) {
    const std::string text = show(all[i].sample.op, all[i].schedule, KernelView::funcs);
    const size_t start = text.find("\nHalide::Pipeline ") + std::string_view("\nHalide::Pipeline ").size();
    source += fmt::format("namespace case{0} {{\n{1}}}\nauto make{0} = case{0}::{2};\n", i, text,
                          text.substr(start, text.find('(', start) - start));
  }
  EXPECT_THAT(source, says(".vectorize(", "// The schedule is left out", "define_extern"));
  const ScratchFolder folder;
  write_file(folder / "funcs.cpp", source);
  const std::string command =
      fmt::format("'{}' -std=c++17 -shared -fPIC -I'{}/include' '{}' -o '{}'", CXX_COMPILER, HALIDE_PREFIX,
                  (folder / "funcs.cpp").string(), (folder / "funcs.so").string());
  ASSERT_EQ(std::system(command.c_str()), 0) << source;
  void* const library = dlopen((folder / "funcs.so").c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  for (size_t i = 0; i < all.size(); ++i) {
    using Maker = Halide::Pipeline (*)(std::vector<Halide::ImageParam>&);
    const auto& [op, inputs] = all[i].sample;
    try {
      std::vector<Halide::ImageParam> images;
      const Halide::Pipeline pipeline =
          (*static_cast<Maker*>(dlsym(library, fmt::format("make{}", i).c_str())))(images);
      EXPECT_TRUE(all_agree(realize(op, pipeline, images, inputs), interpret(op, inputs))) << "in case " << i;
    } catch (const Halide::Error& error) {
      ADD_FAILURE() << error.what() << show(op, all[i].schedule, KernelView::funcs);
    }
  }
}

}  // namespace
}  // namespace weft::test
