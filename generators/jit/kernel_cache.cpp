// Stores object code under a digest of program, target and compiler, and evicts the least recently used.

#include "weft/generators/kernel_cache.h"

#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "weft/dsl/printer.h"
#include "weft/dsl/stage.h"
#include "weft/generators/kernel_code.h"
#include "weft/generators/object_code.h"
#include "weft/runtime/digest.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"
#include "weft/schedules/lower.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// An entry is this line, the digest of its key and its code, and the code. The key is the name of a
// function in that code, which also holds the kernels that were compiled with it.
constexpr std::string_view format_line = "weft kernel 1\n";
constexpr size_t digest_size = 32;

/// Tells one build of the compiler from another: the notes of libweft and libHalide, which hold build IDs.
std::string compiler_identity() {
  const auto add_notes = [](dl_phdr_info* library, size_t, void* identity) {
    const std::string name = fs::path(library->dlpi_name).filename();
    if (!name.starts_with("libweft.") && !name.starts_with("libHalide")) return 0;
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_NOTE) continue;
      static_cast<std::string*>(identity)->append(
          reinterpret_cast<const char*>(library->dlpi_addr + segment.p_vaddr), segment.p_memsz);
    }
    return 0;
  };
  std::string identity;
  dl_iterate_phdr(add_notes, &identity);
  const char* const llvm_flags = std::getenv("HL_LLVM_ARGS");
  return digest(identity + (llvm_flags == nullptr ? "" : llvm_flags));
}

// The printed form leaves out what only failure messages show.
std::string unprinted_part(const Expr& expr) {
  if (expr->op == Op::checked_index) return expr->name + '\n';
  return expr->op == Op::load ? to_string(expr->where) + '\n' : "";
}

// `details` is whatever else decides the code.
std::string key_of(const LoopProgram& program, const Target& target, const std::string& details = "") {
  static const std::string compiler = compiler_identity();
  std::string key = fmt::format("{}\n{}\n{}\n{}\n{}", compiler, target.name(), to_string(program.op),
                                to_string(program), details);
  ir::visit_exprs(program.body, [&](const Expr& expr) { key += unprinted_part(expr); });
  ir::visit(program.body, [&](const Stmt& statement) {
    if (statement.as<stmt::Repeat>() != nullptr) key += to_string(statement->where) + '\n';
  });
  return "weft_" + digest(key + external_code_digest(program, target));
}

fs::path entry_path(const fs::path& folder, const std::string& key) { return folder / (key + ".kernel"); }

std::string entry_bytes(const std::string& key, const std::string& code) {
  return fmt::format("{}{}{}", format_line, digest(key + code), code);
}

struct Entry {
  std::pair<int64_t, int64_t> used;  // Seconds and nanoseconds.
  uint64_t bytes;
  fs::path path;
};

/// With the drafts of `write_file`, which a process that was killed may have left.
std::vector<Entry> list_entries(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator();
       at.increment(error)) {
    if (at->path().extension() != ".kernel" && !at->path().filename().string().starts_with(".weft-"))
      continue;
    struct stat status = {};
    if (stat(at->path().c_str(), &status) == 0 && S_ISREG(status.st_mode))
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         static_cast<uint64_t>(status.st_size),
                         at->path()});
  }
  return entries;
}

}  // namespace

std::string cached_symbol(const LoopProgram& program, const Target& target) {
  return key_of(program, target);
}

// Covers all that lowering reads, and so any line that it may put into a message.
std::string cached_symbol(const Operator& op, const Schedule& schedule, const Target& target) {
  std::string details = to_string(schedule) + to_string(op.where());
  for (const Dim& size : op.size_dims()) details += fmt::format(" {}", size->traits.likely);
  for (const stmt::Assert& check : op.size_checks()) details += check.message;
  std::vector<Stmt> scripts;
  for (const StagePtr& stage : op.stages()) {
    details += to_string(stage->where);
    for (const Expr& value : stage->values)
      ir::visit(value, [&](const Expr& expr) { details += unprinted_part(expr); });
    ir::visit(stage->body, [&](const Stmt& statement) { details += to_string(statement->where); });
    scripts.push_back(stage->body);
  }
  return key_of({op, {}, ir::sequence(scripts)}, target, details);
}

KernelCache::KernelCache(fs::path folder, uint64_t max_bytes)
    : folder_(std::move(folder)), max_bytes_(max_bytes) {}

std::optional<KernelCache> KernelCache::of_user(uint64_t max_bytes) {
  // The XDG specification says to ignore a relative path.
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", "weft"}, {"HOME", ".cache/weft"}}) {
    const char* const base = std::getenv(variable);
    if (base != nullptr && base[0] == '/') return KernelCache(fs::path(base) / below, max_bytes);
  }
  return {};
}

Kernel KernelCache::jit(const LoopProgram& program, const Target& target) const {
  require_runnable(program.op, target);
  return kernel_for(cached_symbol(program, target), program.op, target, [&] { return program; });
}

Kernel KernelCache::lower_and_jit(const Operator& op, const Schedule& schedule, const Target& target) const {
  require_runnable(op, target);
  return kernel_for(cached_symbol(op, schedule, target), op, target, [&] { return lower(op, schedule); });
}

Kernel KernelCache::kernel_for(const std::string& symbol, const Operator& op, const Target& target,
                               const std::function<LoopProgram()>& loops) const {
  std::optional<std::string> code = find(symbol);
  if (!code) {
    code = kernel_code({{symbol, loops()}}, target);
    keep(symbol, *code);
  }
  return load_kernels({op}, {symbol}, *code)[0];
}

std::optional<std::string> KernelCache::find(const std::string& symbol) const {
  const fs::path entry = entry_path(folder_, symbol);
  std::error_code error;
  if (!fs::is_regular_file(entry, error)) return {};
  try {
    const std::string bytes = read_file(entry);
    std::string code = bytes.substr(std::min(bytes.size(), format_line.size() + digest_size));
    if (bytes != entry_bytes(symbol, code)) return {};
    fs::last_write_time(entry, fs::file_time_type::clock::now(), error);
    return code;
  } catch (const Error&) {
    return {};
  }
}

void KernelCache::keep(const std::string& symbol, const std::string& code) const {
  const fs::path entry = entry_path(folder_, symbol);
  const std::string bytes = entry_bytes(symbol, code);
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  // Entries are run as code, so other users may not write here.
  mkdir(folder_.c_str(), S_IRWXU);
  fs::remove(entry, ignored);
  try {
    write_file(entry, bytes);
  } catch (const Error&) {
    return;
  }
  if ((*allowance_ -= std::ssize(bytes)) < 0) trim();
}

// Listing a large folder takes longer than compiling, so trimming frees room for many kernels. The folder
// is measured again once this process has added that much, since other processes add to it too.
void KernelCache::trim() const {
  constexpr uint64_t trims_per_full_cache = 16;
  const uint64_t room = max_bytes_ / trims_per_full_cache;
  std::vector<Entry> entries = list_entries(folder_);
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uint64_t total = 0;
  for (const Entry& each : entries) total += each.bytes;
  if (total > max_bytes_) {
    for (std::error_code ignored; total > max_bytes_ - room; entries.pop_back()) {
      fs::remove(entries.back().path, ignored);
      total -= entries.back().bytes;
    }
  }
  *allowance_ = static_cast<int64_t>(std::min(room, max_bytes_ - total));
}

KernelCache::Usage KernelCache::usage() const {
  Usage usage;
  for (const Entry& entry : list_entries(folder_)) usage = {usage.entries + 1, usage.bytes + entry.bytes};
  return usage;
}

void KernelCache::clear() const {
  for (const Entry& entry : list_entries(folder_)) {
    std::error_code error;
    fs::remove(entry.path, error);
    if (error) fail("cannot remove '{}': {}", entry.path.string(), error.message());
  }
}

}  // namespace weft
