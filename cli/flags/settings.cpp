// Turns the shared flags into compile options, with plugins, a tuning database and the kernel cache.

#include "flags/settings.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <iostream>
#include <sstream>

#include "weft/graph/running_passes.h"

namespace weft::cli {
namespace {

// For a named target, so that what is compiled does not depend on the machine that compiles it.
constexpr int portable_threads = 4;

// Says how many kernels a database matched, once the command has no more to plan.
class MatchReport {
 public:
  MatchReport(std::string file, const Target& target) : file_(std::move(file)), target_(target) {}
  MatchReport(const MatchReport&) = delete;
  MatchReport& operator=(const MatchReport&) = delete;
  ~MatchReport() {
    if (std::uncaught_exceptions() > 0) return;
    const auto matched = std::ranges::count_if(found_, [](const auto& entry) { return entry.second; });
    if (found_.empty()) {
      note(fmt::format("'{}' is not used, since no kernel needed a plan", file_));
      return;
    }
    const char* const hint = matched > 0
                                 ? ""
                                 : ". A plan is kept only if it beat the default, "
                                   "and holds only for the shapes, --target and --threads of its tuning run.";
    note(fmt::format("'{}' matched {} of {} kernels, for {} and {} thread{}{}", file_, matched, found_.size(),
                     target_.name(), target_.threads, target_.threads == 1 ? "" : "s", hint));
  }

  void add(const std::string& key, bool found) { found_[key] = found; }

 private:
  std::string file_;
  Target target_;
  std::map<std::string, bool> found_;
};

Target target_named(const std::string& name) {
  try {
    return Target::parse(name);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

void draw_progress(size_t done, size_t total) {
  constexpr size_t width = 30;
  if (done == total) {
    std::cerr << "\r\x1b[K";
    return;
  }
  std::cerr << fmt::format("\rcompiling [{:<{}}] {}/{} kernels", std::string(width * done / total, '#'),
                           width, done, total);
}

}  // namespace

Flags PluginFlags::flags() {
  return {{"--plugin", "LIB.so", "Load operators, recipes, passes and ONNX converters", &libraries_}};
}

Extensions PluginFlags::load() const {
  Extensions extensions;
  for (const std::string& library : libraries_) extensions = load_plugin(library, std::move(extensions));
  return extensions;
}

Flags CompileFlags::flags() {
  return Flags{
             Flag{"--threads", "N",
                  "Threads to run on; by default all cores, "
                  "or for compile those of --db, or 4 for a named target",
                  &threads_}
                 .within(1, max_threads),
             {"--target", "T", "host, sse4.1, avx2, avx512, avx512-vnni, avx512-bf16, neon or neon-dot",
              &target_},
             Flag{"--opt-level", "0..3", "Which passes run; 3 by default", &level_}.within(0, highest_level),
             {"--disable-pass", "PASS", "Leave a pass out", &disabled_},
             {"--require-pass", "PASS", "Run a pass whatever the level", &required_},
             {"--db", "FILE", "A tuning database", &database_},
             {"--time-passes", "", "Report how long each pass takes", &time_passes_},
             {"--print-passes", "", "Report the graph after each pass", &print_passes_},
             {"--diff-passes", "", "Report what each pass changes", &diff_passes_},
             {"--no-cache", "", "Neither read nor write the kernel cache", &no_cache_},
         } +
         plugins_.flags();
}

Settings CompileFlags::settings_for(Extensions extensions, const std::string& target,
                                    int usual_threads) const {
  Settings settings{std::move(extensions), {}, target};
  CompileOptions& options = settings.options;
  options = settings.extensions.options();
  options.target = target_named(target).with_threads(threads_.value_or(usual_threads));
  options.passes = {level_.value_or(highest_level), disabled_, required_};
  static_cast<void>(chosen_passes(options));
  if (time_passes_) options.passes.instruments.push_back(time_passes(std::cerr));
  if (print_passes_) options.passes.instruments.push_back(print_after_passes(std::cerr));
  if (diff_passes_) options.passes.instruments.push_back(diff_passes(std::cerr));
  if (isatty(STDERR_FILENO) != 0) options.progress = draw_progress;
  return settings;
}

TuningDatabase CompileFlags::load_database() const {
  return database_.empty() ? TuningDatabase() : TuningDatabase::load(database_, note);
}

Settings CompileFlags::with_database(Settings settings, const TuningDatabase& database) const {
  if (database_.empty()) return settings;
  const auto matches = std::make_shared<MatchReport>(database_, settings.options.target);
  settings.options.recipes =
      with_tuning(settings.options.recipes, database, std::bind_front(&MatchReport::add, matches));
  return settings;
}

Settings CompileFlags::settings_for_tuning() const {
  return settings_for(plugins_.load(), target_, available_cores());
}

Settings CompileFlags::settings() const {
  Settings settings = with_database(settings_for_tuning(), load_database());
  const std::optional<KernelCache> cache = no_cache_ ? std::nullopt : user_cache();
  if (cache && cache->max_bytes() > 0) settings.options.kernel_cache = cache;
  return settings;
}

std::vector<Settings> CompileFlags::settings_for_each_target() const {
  const Extensions extensions = plugins_.load();
  const TuningDatabase database = load_database();
  std::vector<Settings> all;
  std::istringstream names(target_ + ",");
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    const int threads = database.threads_for(tuning_target(target_named(name)))
                            .value_or(name == "host" ? available_cores() : portable_threads);
    all.push_back(with_database(settings_for(extensions, name, threads), database));
  }
  return all;
}

std::optional<KernelCache> user_cache() {
  const char* const text = std::getenv("WEFT_CACHE_MB");
  if (text == nullptr || *text == '\0') return KernelCache::of_user();
  uint32_t megabytes = 0;
  const auto [end, error] = std::from_chars(text, text + std::strlen(text), megabytes);
  if (error != std::errc() || *end != '\0')
    throw UsageError(fmt::format("WEFT_CACHE_MB must be a whole number of megabytes, not '{}'", text));
  return KernelCache::of_user(uint64_t{megabytes} << 20);
}

void note(const std::string& text) { std::cerr << "weft: note: " << text << '\n'; }

}  // namespace weft::cli
