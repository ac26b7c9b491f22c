// Reads CPU limits from Linux's control groups, version 1 or 2.

#include "weft/runtime/cpu_quota.h"

#include <algorithm>
#include <fstream>

namespace weft {
namespace {

std::optional<int64_t> quota_in(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream version2(folder + "/cpu.max"); version2) {
    version2 >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota + period - 1) / period;
}

/// The process's group in the hierarchy that has the CPU controller, such as "/user.slice/job".
std::string own_group(const std::string& root) {
  std::ifstream lines(root + "/proc/self/cgroup");
  std::string unified;
  for (std::string id, controllers, group;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group);) {
    if (("," + controllers + ",").find(",cpu,") != std::string::npos) return group;
    if (controllers.empty()) unified = group;
  }
  return unified;
}

}  // namespace

std::optional<int64_t> cpu_quota(const std::string& root) {
  std::optional<int64_t> tightest;
  // A container may see only its own group, mounted at the top. The walk upward ends there too.
  for (std::string group = own_group(root) + "/"; group.find('/') != std::string::npos;) {
    group.erase(group.rfind('/'));
    for (const char* mount : {"/sys/fs/cgroup", "/sys/fs/cgroup/cpu"}) {
      if (const std::optional<int64_t> cores = quota_in((root + mount).append(group)))
        tightest = std::min(*cores, tightest.value_or(*cores));
    }
  }
  return tightest;
}

}  // namespace weft
