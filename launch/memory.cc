#include "launch/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <vector>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/params/optimizer.h"
#include "fault/copy_policy.h"
#include "launch/supervisor/host_memory.h"
#include "launch/supervisor/strategy.h"
#include "model/graph.h"

namespace holdfast {
namespace {

/// The rest is for checkpoints, for workers' data, and for what grows before training stands still.
constexpr double kShareForTables = 0.8;
/// A copy that nobody asked for must not exhaust a host, and `memory_needed` is only a lower bound.
constexpr double kShareForDenseCopies = 0.5;

bool is_server(const Task& task) { return task.name.role == Role::ps; }
}  // namespace

std::uint64_t memory_needed(const Job& job, const ModelSummary& model, const ClusterSpec& spec) {
  const std::uint64_t weights = model.layout.size;
  const std::uint64_t state = Optimizer(job, model.layout).state_floats();
  // With an unknown number of servers, a share may be of any size.
  const bool in_workers = make_strategy(job, !model.layout.tables.empty())->workers_hold_state();
  const std::uint64_t server_bytes = spec.servers == 0 || in_workers
                                         ? 0
                                         : dense_copy_bytes(job, model.layout) *
                                               std::max(job.cluster.ps_copies, 1U) / spec.servers;
  std::uint64_t activations = 0;
  for (const LayerSummary& layer : model.layers) {
    if (!layer.is_view) activations += unit_size(layer.shape);
  }
  const std::uint64_t examples = job.train.batch_size / slices_per_update(job.train);

  std::uint64_t floats = 0;
  for (const Task& task : spec.tasks) {
    if (task.name.role == Role::evaluator) floats += model.layout.whole_size();
    if (task.name.role == Role::worker)
      floats += model.layout.whole_size() + (2 * activations * examples);
    if (task.name.role == Role::worker && in_workers)
      floats += (weights * (model.layout.tables.empty() ? 3 : 4)) + (2 * state);
  }
  return (floats * sizeof(float)) + (server_bytes * std::ranges::count_if(spec.tasks, is_server));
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

std::uint64_t memory_for_shards(const Job& job, const ModelSummary& model,
                                const ClusterSpec& spec) {
  if (job.cluster.ps_memory_gb)
    return static_cast<std::uint64_t>(std::min(*job.cluster.ps_memory_gb, 1e9) * 1e9);
  const auto servers = std::ranges::count_if(spec.tasks, is_server);
  const bool is_dense = model.layout.tables.empty();
  ClusterSpec others = spec;
  if (is_dense) std::erase_if(others.tasks, is_server);
  const std::uint64_t here = memory_here();
  const std::uint64_t left = here - std::min(here, memory_needed(job, model, others));
  const double share = is_dense ? kShareForDenseCopies : kShareForTables;
  return static_cast<std::uint64_t>(share * static_cast<double>(left)) /
         static_cast<std::uint64_t>(std::max<std::ptrdiff_t>(servers, 1));
}

}  // namespace holdfast
