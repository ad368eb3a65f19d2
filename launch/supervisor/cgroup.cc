#include "launch/supervisor/cgroup.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

namespace holdfast {

std::vector<std::filesystem::path> cgroup_folders(std::string_view controller,
                                                  const std::filesystem::path& root) {
  std::vector<std::filesystem::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is "NUMBER:CONTROLLER,CONTROLLER:/PATH", and version 2's has no controllers.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    std::filesystem::path folder = root / "sys/fs/cgroup";
    if (!controllers.empty()) {
      if (("," + controllers + ",").find(fmt::format(",{},", controller)) == std::string::npos)
        continue;
      folder /= controller;
    }
    folders.push_back(folder);
    for (const std::filesystem::path& part : std::filesystem::path(path).relative_path()) {
      folders.push_back(folder /= part);
    }
  }
  return folders;
}

std::optional<std::uint32_t> cpu_quota(const std::filesystem::path& root) {
  constexpr std::int64_t kNoQuota = std::numeric_limits<std::uint32_t>::max();
  std::int64_t cores = kNoQuota;
  for (const std::filesystem::path& folder : cgroup_folders("cpu", root)) {
    // Without a quota, version 2 says "max" and version 1 says -1.
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = std::min(cores, ((quota - 1) / period) + 1);
  }
  if (cores == kNoQuota) return std::nullopt;
  return static_cast<std::uint32_t>(cores);
}

}  // namespace holdfast
