#include "launch/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <vector>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/params/optimizer.h"
#include "model/graph.h"

namespace holdfast {
namespace {

constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

/// The rest is for checkpoints, for workers' data, and for what grows before training stands still.
constexpr double kShareForTables = 0.8;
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

std::vector<MemoryLimit> cgroup_allowances() {
  std::vector<MemoryLimit> allowances;
  const auto add = [&](const std::filesystem::path& folder, const char* limit, const char* usage,
                       const std::string& prefix) {
    const std::uint64_t total = number_in(folder / limit);
    if (total == kNoLimit) return;
    const std::uint64_t room = total + figure_in(folder / "memory.stat", prefix + "active_file") +
                               figure_in(folder / "memory.stat", prefix + "inactive_file");
    const std::uint64_t used = number_in(folder / usage);
    allowances.push_back({total, used == kNoLimit ? total : room - std::min(room, used)});
  };
  add("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    std::filesystem::path folder = "/sys/fs/cgroup";
    add(folder, "memory.max", "memory.current", "");
    for (const std::filesystem::path& part : std::filesystem::path(line.substr(4))) {
      add(folder /= part, "memory.max", "memory.current", "");
    }
  }
  return allowances;
}

std::vector<MemoryLimit> allowances() {
  std::vector<MemoryLimit> all = cgroup_allowances();
  const auto bytes = [](std::string_view key) { return figure_in("/proc/meminfo", key) * 1024; };
  if (const std::uint64_t total = bytes("MemTotal:"); total > 0) {
    all.push_back({total + bytes("SwapTotal:"), bytes("MemAvailable:") + bytes("SwapFree:")});
  }
  return all;
}

std::uint64_t memory_here() {
  std::uint64_t least = kNoLimit;
  for (const MemoryLimit& allowance : allowances()) least = std::min(least, allowance.total);
  return least;
}

}  // namespace

std::uint64_t memory_needed(const Job& job, const ModelSummary& model, const ClusterSpec& spec) {
  const std::uint64_t weights = model.layout.size;
  const std::uint64_t slots = Optimizer(job, model.layout).slot_count();
  // With an unknown number of servers, a share may be of any size.
  const bool is_allreduce = job.train.strategy == Strategy::allreduce;
  const std::uint64_t share =
      spec.servers == 0 || is_allreduce ? 0 : weights * job.cluster.ps_copies / spec.servers;
  std::uint64_t activations = 0;
  for (const LayerSummary& layer : model.layers) {
    if (!layer.is_view) activations += unit_size(layer.shape);
  }
  const std::uint64_t examples =
      job.train.batch_size / (job.train.mode == Mode::sync ? job.train.slices : 1);

  std::uint64_t floats = 0;
  for (const Task& task : spec.tasks) {
    if (task.name.role == Role::ps) floats += share * (3 + (2 * slots));
    if (task.name.role == Role::evaluator) floats += model.layout.whole_size();
    if (task.name.role == Role::worker)
      floats += model.layout.whole_size() + (2 * activations * examples);
    if (task.name.role == Role::worker && is_allreduce)
      floats += weights * ((model.layout.tables.empty() ? 3 : 4) + (2 * slots));
  }
  return floats * sizeof(float);
}

void require_memory(const Job& job, const ModelSummary& model, const ClusterSpec& spec) {
  const std::uint64_t needed = memory_needed(job, model, spec);
  const std::uint64_t available = memory_here();
  if (needed <= available) return;
  const LayerSummary& largest =
      *std::ranges::max_element(model.layers, {}, &LayerSummary::parameters);
  throw InputError(fmt::format(
      "the model does not fit in memory: this host's replicas need at least {}, and it has {}; "
      "shrink the model (its largest layer is {}) or train.batch_size, or spread the servers over "
      "more hosts",
      in_bytes(needed), in_bytes(available), largest.name));
}

std::uint64_t memory_for_tables(const Job& job, const ModelSummary& model,
                                const ClusterSpec& spec) {
  if (job.cluster.ps_memory_gb)
    return static_cast<std::uint64_t>(std::min(*job.cluster.ps_memory_gb, 1e9) * 1e9);
  const auto servers = std::ranges::count_if(
      spec.tasks, [](const Task& task) { return task.name.role == Role::ps; });
  const std::uint64_t here = memory_here();
  const std::uint64_t left = here - std::min(here, memory_needed(job, model, spec));
  return static_cast<std::uint64_t>(kShareForTables * static_cast<double>(left)) /
         static_cast<std::uint64_t>(std::max<std::ptrdiff_t>(servers, 1));
}

bool tables_crowd_memory(std::uint64_t bytes) {
  return std::ranges::any_of(allowances(), [&](const MemoryLimit& allowance) {
    const std::uint64_t reserve = allowance.total / kReserveFraction;
    return allowance.available < reserve && bytes > reserve;
  });
}

}  // namespace holdfast
