// For each file format: a function that reads and uses a file, and good files to start from.

#include "fuzz/readers.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <fstream>

#include "calls.h"
#include "weft/dsl/compute.h"
#include "weft/graph/onnx.h"
#include "weft/graph/program.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"
#include "weft/runtime/npy.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/tuning_database.h"
#include "weights_file.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using Files = std::vector<std::string>;

const fs::path tests_folder = WEFT_TESTS_FOLDER;

// Beside the file lies the external data of one of the models.
fs::path file_of(std::string_view bytes) {
  static const ScratchFolder folder;
  [[maybe_unused]] static const bool copied =
      fs::copy_file(tests_folder / "models/external_data/weights.bin", folder / "weights.bin");
  // Some file systems flush a file that is truncated and written again.
  fs::remove(folder / "input");
  std::ofstream(folder / "input", std::ios::binary) << bytes;
  return folder / "input";
}

void import_model(std::string_view bytes) { optimize(OnnxModel::load(file_of(bytes)).graph()); }

Files models() {
  Files files;
  for (const char* name :
       {"control_flow", "external_data", "half_weights_in_a_function", "signals", "torch_roi_align"})
    files.push_back(read_file(tests_folder / "models" / name / "model.onnx"));
  return files;
}

void read_array(std::string_view bytes) {
  const std::string written = to_npy(load_npy(file_of(bytes)));
  if (to_npy(load_npy(file_of(written))) != written)
    internal_error("an array changed on being written and read");
}

Files arrays() {
  std::string turned = to_npy(Buffer(i16, {2, 3, 2}));
  turned.replace(turned.find("False"), 5, "True ");
  turned.replace(turned.find('<'), 1, ">");
  return {to_npy(Buffer(f64, {})), to_npy(Buffer(boolean, {5})), to_npy(Buffer(f32, {3, 0})), turned};
}

Operator product() {
  const Dim n("n");
  const Tensor a = input("a", f32, {n, 7});
  const Tensor b = input("b", f32, {7, 20});
  const Axis i("i", n), j("j", 20), k("k", 7);
  const Tensor c = compute("c", {i, j}, sum(a(i, k) * b(k, j), k));
  return {"product", {a, b}, compute("y", {i, j}, select(j > 0, c(i, j - 1), 0) + c(i, j))};
}

void apply_schedule(std::string_view bytes) {
  const Schedule schedule = Schedule::from_json(bytes);
  const std::string written = schedule.to_json();
  if (Schedule::from_json(written).to_json() != written)
    internal_error("a schedule changed on being written and read");
  static const Operator op = product();
  static_cast<void>(lower(op, schedule));
}

Files schedules() {
  const Schedule tiled = Schedule().tile("y", {"i", "j"}, {2, 8});
  return {tiled.vectorize("y", "j.inner").guard_tail("y", "i").parallel("y", "i.outer").to_json(),
          tiled.compute_at("c", "y", "j.outer").store_at("c", "y", "i.outer").bound("c", "j").to_json(),
          Schedule()
              .reorder("c", {"k", "j"})
              .unroll("c", "k")
              .prefetch("c", "i", "a", 1)
              .partition("y", "j")
              .to_json(),
          Schedule().split("c", "k", 2).rfactor("c", "k.inner", "p").storage_order("p", {"j", "i"}).to_json(),
          Schedule()
              .cache_read("c", "b", "d")
              .align_storage("d", "i1", 8)
              .compute_root("d")
              .store_root("d")
              .to_json(),
          Schedule().cache_write("y", "e").compute_inline("e").fuse("y", {"i", "j"}, "f").to_json(),
          Schedule().compute_at("c", "y", "j").store_in_registers("c").to_json()};
}

void read_database(std::string_view bytes) {
  const TuningDatabase database = TuningDatabase::load(file_of(bytes), [](const std::string&) {});
  if (database.records().empty()) return;
  static_cast<void>(database.best(database.records()[0].key));
  const fs::path copy = file_of("");
  TuningDatabase::append(copy, database.records());
  if (TuningDatabase::load(copy).records().size() != database.records().size())
    internal_error("a record was lost on being written and read");
}

Files databases() {
  const TuningRecord won = {"0f",          "dense",      "avx2",       2,    2e6,
                            {{"rows", 6}}, std::nullopt, Outcome::won, 1e-3, 1.5};
  const fs::path file = file_of("");
  TuningDatabase::append(file, {won,
                                {.key = "0f", .knobs = won.knobs, .outcome = Outcome::withdrawn},
                                {.key = "1e", .schedule = Schedule().split("y", "i", 4), .detail = "slow"}});
  return {read_file(file)};
}

constexpr std::string_view weights = "sixteen numbers.";

void map_weights(std::string_view bytes) {
  const weft_model_library library = {.signature = {.name = "model"},
                                      .weights_bytes = weights.size(),
                                      .weights_checksum = XXH3_64bits(weights.data(), weights.size())};
  try {
    if (std::memcmp(aot::load_weights(library, file_of(bytes).c_str(), aot::WeightsAccess::copied).get(),
                    weights.data(), weights.size()) != 0)
      internal_error("other weights were taken for the model's");
  } catch (const aot::CallFailure& refusal) {
    throw Error(refusal.message);
  }
}

Files weights_files() {
  weft_weights_header header = {
      {}, WEFT_WEIGHTS_VERSION, weights.size(), XXH3_64bits(weights.data(), weights.size())};
  std::memcpy(header.magic, WEFT_WEIGHTS_MAGIC, sizeof(header.magic));
  std::string file(reinterpret_cast<const char*>(&header), sizeof(header));
  file.resize(WEFT_WEIGHTS_START);
  return {file.append(weights)};
}

}  // namespace

const FuzzedReader& fuzzed_reader(std::string_view name) {
  static const std::vector<FuzzedReader> readers = {{"onnx", import_model, models},
                                                    {"npy", read_array, arrays},
                                                    {"schedule", apply_schedule, schedules},
                                                    {"database", read_database, databases},
                                                    {"weights", map_weights, weights_files}};
  for (const FuzzedReader& reader : readers) {
    if (reader.name == name) return reader;
  }
  fail("there is no reader '{}'", name);
}

}  // namespace weft::test
