#include "launch/memory.h"

#include <fmt/core.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>

#include "base/error.h"
#include "params/optimizer.h"

namespace holdfast {
namespace {

constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

std::uint64_t limit_in(const std::filesystem::path& file) {
  std::uint64_t bytes = 0;
  return std::ifstream(file) >> bytes ? bytes : kNoLimit;
}

std::uint64_t cgroup_limit() {
  std::uint64_t limit = limit_in("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    std::filesystem::path folder = "/sys/fs/cgroup";
    limit = std::min(limit, limit_in(folder / "memory.max"));
    for (const std::filesystem::path& part : std::filesystem::path(line.substr(4))) {
      limit = std::min(limit, limit_in((folder /= part) / "memory.max"));
    }
  }
  return limit;
}

std::uint64_t memory_here() {
  struct sysinfo host{};
  if (::sysinfo(&host) != 0) return cgroup_limit();
  return std::min<std::uint64_t>((host.totalram + host.totalswap) * host.mem_unit, cgroup_limit());
}

std::string in_gigabytes(std::uint64_t bytes) {
  return fmt::format("{:.1f} GB", static_cast<double>(bytes) / 1e9);
}

}  // namespace

std::uint64_t memory_needed(const Job& job, const ModelSummary& model, const ClusterSpec& spec) {
  const std::uint64_t weights = model.layout.size;
  const std::uint64_t slots = Optimizer(job.optimizer, job.model.l2, model.layout).slot_count();
  // With an unknown number of servers, a share may be of any size.
  const std::uint64_t share =
      spec.servers == 0 ? 0 : weights * job.cluster.ps_copies / spec.servers;
  std::uint64_t activations = 0;
  for (const LayerSummary& layer : model.layers) {
    if (layer.parameters > 0) activations += element_count(layer.shape);
  }
  const std::uint64_t examples =
      job.train.batch_size / (job.train.mode == Mode::sync ? job.train.slices : 1);

  std::uint64_t floats = 0;
  for (const Task& task : spec.tasks) {
    if (task.name.role == Role::ps) floats += share * (3 + (2 * slots));
    if (task.name.role == Role::evaluator) floats += weights;
    if (task.name.role == Role::worker) floats += weights + (2 * activations * examples);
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
      in_gigabytes(needed), in_gigabytes(available), largest.name));
}

}  // namespace holdfast
