#include "launch/supervisor/host_memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "launch/supervisor/cgroup.h"

namespace holdfast {
namespace {

constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

constexpr std::uint64_t kReserveFraction = 20;

std::uint64_t number_in(const std::filesystem::path& file) {
  std::uint64_t bytes = 0;
  return std::ifstream(file) >> bytes ? bytes : kNoLimit;
}

/// The number after `key` at the start of a line; 0 if there is none.
std::uint64_t figure_in(const std::filesystem::path& file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string word; lines >> word;
       lines.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (std::uint64_t number = 0; word == key && lines >> number) return number;
  }
  return 0;
}

/// Memory that this process shares with others: the host's, or a cgroup's.
struct MemoryLimit {
  std::uint64_t total = 0;
  /// Cached files count, since the kernel drops them first.
  std::uint64_t available = 0;
};

std::vector<MemoryLimit> cgroup_memory_limits() {
  std::vector<MemoryLimit> limits;
  const auto add = [&](const std::filesystem::path& folder, const char* limit, const char* usage,
                       const std::string& prefix) {
    const std::uint64_t total = number_in(folder / limit);
    if (total == kNoLimit) return;
    const std::uint64_t room = total + figure_in(folder / "memory.stat", prefix + "active_file") +
                               figure_in(folder / "memory.stat", prefix + "inactive_file");
    const std::uint64_t used = number_in(folder / usage);
    limits.push_back({total, used == kNoLimit ? total : room - std::min(room, used)});
  };
  for (const std::filesystem::path& folder : cgroup_folders("memory")) {
    add(folder, "memory.max", "memory.current", "");
    add(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  }
  return limits;
}

std::vector<MemoryLimit> memory_limits() {
  std::vector<MemoryLimit> all = cgroup_memory_limits();
  const auto bytes = [](std::string_view key) { return figure_in("/proc/meminfo", key) * 1024; };
  if (const std::uint64_t total = bytes("MemTotal:"); total > 0) {
    all.push_back({total + bytes("SwapTotal:"), bytes("MemAvailable:") + bytes("SwapFree:")});
  }
  return all;
}

}  // namespace

std::uint64_t memory_here() {
  std::uint64_t least = kNoLimit;
  for (const MemoryLimit& limit : memory_limits()) least = std::min(least, limit.total);
  return least;
}

std::uint64_t memory_to_spare() {
  std::uint64_t least = kNoLimit;
  for (const MemoryLimit& limit : memory_limits()) {
    // On a host that is nearly full, a small need must still be met.
    const std::uint64_t reserve = std::min(limit.total / kReserveFraction, limit.available / 2);
    least = std::min(least, limit.available - reserve);
  }
  return least;
}

std::uint64_t oom_kills_here() {
  std::uint64_t kills = 0;
  // The innermost group that counts them has the fewest of other jobs' processes.
  for (const std::filesystem::path& folder : cgroup_folders("memory")) {
    for (const char* name : {"memory.events", "memory.oom_control"}) {
      if (std::ifstream(folder / name)) kills = figure_in(folder / name, "oom_kill");
    }
  }
  return kills;
}

bool tables_crowd_memory(std::uint64_t bytes) {
  return std::ranges::any_of(memory_limits(), [&](const MemoryLimit& limit) {
    const std::uint64_t reserve = limit.total / kReserveFraction;
    return limit.available < reserve && bytes > reserve;
  });
}

}  // namespace holdfast
