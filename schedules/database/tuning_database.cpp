// Reads and appends tuning records as JSON Lines, and plans operators from the best of them.

#include "weft/schedules/tuning_database.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <sstream>

#include "directives/json_limits.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/digest.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr int version = 1;
// Every record starts with this, so one can be found even after a record that was cut off.
constexpr std::string_view line_start = R"({"weft_tuning":)";

constexpr std::array outcome_names = {"won",     "lost",      "wrong",     "refused",
                                      "crashed", "timed out", "withdrawn", "unconfirmed"};

std::string to_line(const TuningRecord& record) {
  nlohmann::ordered_json json = {{"weft_tuning", version},
                                 {"key", record.key},
                                 {"operator", record.operator_name},
                                 {"target", record.target},
                                 {"threads", record.threads},
                                 {"flops", record.flops},
                                 {"outcome", to_string(record.outcome)},
                                 {"seconds", record.seconds},
                                 {"speedup", record.speedup},
                                 {"knobs", record.knobs}};
  if (record.schedule) json["schedule"] = nlohmann::ordered_json::parse(record.schedule->to_json());
  if (!record.detail.empty()) json["detail"] = record.detail;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

TuningRecord from_json(const Json& json) {
  refuse_deep_nesting(json);
  const auto* outcome = std::ranges::find(outcome_names, json.at("outcome").get<std::string>());
  if (outcome == outcome_names.end()) fail("its outcome is unknown");
  TuningRecord record{.key = json.at("key"),
                      .operator_name = json.at("operator"),
                      .target = json.at("target"),
                      .threads = to_int(json.at("threads")),
                      .flops = json.at("flops"),
                      .outcome = static_cast<Outcome>(outcome - outcome_names.begin()),
                      .seconds = json.at("seconds"),
                      .speedup = json.at("speedup"),
                      .detail = json.value("detail", "")};
  for (const auto& [name, value] : json.at("knobs").get_ref<const Json::object_t&>())
    record.knobs[name] = to_int(value);
  if (json.contains("schedule")) record.schedule = Schedule::from_json(json["schedule"].dump());
  return record;
}

class Reader {
 public:
  // Files that were joined without a line end leave several records on a line.
  void read(std::string_view line, size_t number) {
    while (!line.empty()) {
      const std::string_view piece = line.substr(0, line.find(line_start, 1));
      line.remove_prefix(piece.size());
      // Text that is no record, such as a comment mark, puts the rest of the line out of use.
      if (!read_piece(trimmed(piece), number)) return foreign.push_back(number);
    }
  }

  std::vector<TuningRecord> records;
  std::vector<size_t> foreign, newer, damaged;  // Numbers of lines.

 private:
  static std::string_view trimmed(std::string_view text) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    if (text.ends_with(byte_order_mark)) text.remove_suffix(byte_order_mark.size());
    return text.substr(0, text.find_last_not_of(" \t\r") + 1);
  }

  // Whether the piece is, or was meant to be, a record.
  bool read_piece(std::string_view piece, size_t number) {
    if (line_start.starts_with(piece)) return true;
    try {
      const Json json = Json::parse(piece);
      if (!json.is_object() || !json.contains("weft_tuning")) return false;
      if (json["weft_tuning"].is_number() && json["weft_tuning"] > version) {
        newer.push_back(number);
      } else {
        records.push_back(from_json(json));
      }
    } catch (const Json::parse_error& error) {
      if (!piece.starts_with(line_start)) return false;
      const bool is_torn = error.byte > piece.size();
      if (!is_torn) damaged.push_back(number);
    } catch (const Json::exception&) {
      damaged.push_back(number);
    } catch (const Error&) {
      damaged.push_back(number);
    }
    return true;
  }
};

}  // namespace

std::string to_string(Outcome outcome) { return outcome_names[static_cast<size_t>(outcome)]; }

std::string tuning_target(Target target) {
  if (target.instructions == InstructionSet::avx512_bf16) target.instructions = InstructionSet::avx512_vnni;
  return target.name();
}

std::string tuning_key(const Operator& op, const Target& target) {
  return digest(
      fmt::format("{} {}\n{}", tuning_target(target), target.threads, to_string(with_numbered_sizes(op))));
}

TuningDatabase TuningDatabase::load(const std::filesystem::path& path, const Warn& warn) {
  Reader reader;
  std::istringstream lines(read_file(path));
  size_t number = 0;
  for (std::string line; std::getline(lines, line);) reader.read(line, ++number);
  if (!reader.foreign.empty() && reader.records.empty() && reader.newer.empty() && reader.damaged.empty()) {
    fail("'{}' is not a tuning database, which is JSON Lines in UTF-8: line {} is no record", path.string(),
         reader.foreign[0]);
  }
  const auto report = [&](const std::vector<size_t>& numbers, const char* reason) {
    if (numbers.empty() || !warn) return;
    warn(fmt::format("{}:{}: {}, so it is not used{}", path.string(), numbers[0], reason,
                     numbers.size() > 1 ? fmt::format("; nor are {} more like it", numbers.size() - 1) : ""));
  };
  report(reader.newer, "this record is from a newer version of Weft");
  report(reader.damaged, "this record is damaged");
  report(reader.foreign, "this line is no record");
  return TuningDatabase(std::move(reader.records));
}

void TuningDatabase::append(const std::filesystem::path& path, const std::vector<TuningRecord>& records) {
  std::string text;
  for (const TuningRecord& record : records) text += to_line(record);
  const int file = open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) fail("cannot write '{}': {}", path.string(), std::strerror(errno));
  flock(file, LOCK_EX);
  // A run that was killed may have left half a line.
  char last = '\n';
  const off_t size = lseek(file, 0, SEEK_END);
  if (size > 0 && pread(file, &last, 1, size - 1) == 1 && last != '\n') text.insert(0, "\n");
  const std::error_code error = write_all(file, text);
  // If this fails too, readers skip the half line.
  if (error && size >= 0) std::ignore = ftruncate(file, size);
  close(file);
  if (error) fail("cannot write '{}': {}", path.string(), error.message());
}

std::optional<int> TuningDatabase::threads_for(const std::string& target) const {
  std::set<int> counts;
  for (const TuningRecord& record : records_) {
    if (record.target == target && record.threads >= 1 && record.threads <= max_threads)
      counts.insert(record.threads);
  }
  return counts.size() == 1 ? std::optional(*counts.begin()) : std::nullopt;
}

// The speedup tells one measurement of the same knobs from another.
bool TuningDatabase::is_withdrawn(const TuningRecord& win) const {
  return std::ranges::any_of(records_, [&](const TuningRecord& record) {
    return record.outcome == Outcome::withdrawn && record.speedup == win.speedup && record.key == win.key &&
           record.knobs == win.knobs;
  });
}

std::optional<TuningRecord> TuningDatabase::best(const std::string& key) const {
  const TuningRecord* best = nullptr;
  for (const TuningRecord& record : records_) {
    if (record.key != key || record.outcome != Outcome::won) continue;
    const bool is_better =
        best == nullptr || std::tie(record.speedup, record.knobs) > std::tie(best->speedup, best->knobs);
    if (is_better && !is_withdrawn(record)) best = &record;
  }
  return best == nullptr ? std::nullopt : std::optional(*best);
}

namespace {

// A knob that the recipe has gained since takes its default.
Plan plan_of(const TuningRecord& record, const Operator& op, const Target& target, const RecipeBook& recipes,
             Knobs& knobs) {
  if (record.schedule) return {op, *record.schedule};
  Knobs stored(record.knobs);
  Plan plan = recipes.plan(op, target, stored);
  if (!std::ranges::includes(stored.values(), record.knobs))
    fail("the recipe for '{}' no longer has the knobs that were tuned", op.name());
  knobs = stored;
  return plan;
}

}  // namespace

RecipeBook with_tuning(const RecipeBook& recipes, TuningDatabase database, OnLookup on_lookup) {
  const auto stored = std::make_shared<const TuningDatabase>(std::move(database));
  return recipes.with_first_choice([=](const Operator& op, const Target& target, Knobs& knobs) {
    const std::string key = tuning_key(op, target);
    std::optional<Plan> plan;
    try {
      if (const std::optional<TuningRecord> best = stored->best(key))
        plan = plan_of(*best, op, target, recipes, knobs);
    } catch (const Error&) {
      // The recipe has changed since, and its defaults are a better guess than a part of the old plan.
    }
    if (on_lookup) on_lookup(key, plan.has_value());
    return plan;
  });
}

}  // namespace weft
