#include "ps/shard_state.h"

#include <utility>

#include "checkpoint/row_chain.h"
#include "checkpoint/shard_file.h"

namespace holdfast {
namespace {

void load_tables(const ProcessConfig& config, const Store& store, const Manifest& manifest,
                 const LoadRequest& request, ShardState& state) {
  for (std::size_t index = 0; index < state.tables.size(); ++index) {
    const RowChain chain(store, manifest, config.model.layout.tables[index]);
    state.tables[index].reserve(chain.ids_within(state.ids));
    chain.scan_state(state.ids, [&](const RowRun& run) {
      state.tables[index].copy_in(run);
      if (!request.should_continue(state.table_bytes())) throw Error("the load was given up");
    });
  }
}

Versions versions_of(const ProcessConfig& config, FloatRange range,
                     std::shared_ptr<VectorMath> math, Versions::Kept kept) {
  return {Optimizer(config.job, config.model.layout),
          range,
          config.memory,
          config.blocks.block_floats,
          std::move(math),
          kept};
}

/// Returns the checkpoint's manifest, unless the origin is the seed alone.
std::optional<Manifest> load_versions(const ProcessConfig& config, const Store& store, Step origin,
                                      Versions& versions) {
  const Job& job = config.job;
  if (origin == 0 && !config.model.has_initial_checkpoint) {
    versions.initialize(config.model.layout, job);
    return std::nullopt;
  }
  Manifest manifest = read_manifest(store, origin);
  if (manifest.recipe.job.init.earlier_steps != job.init.earlier_steps) {
    throw Error("init.from changed while the hosts were reading it; start this host again");
  }
  adopt_batching(manifest.progress, job.train);
  versions.reset(manifest.progress, [&](std::span<float> weights, std::span<float> slots) {
    read_range(store, manifest, versions.range(), weights, slots);
  });
  return manifest;
}

}  // namespace

std::uint64_t ShardState::table_bytes() const {
  std::uint64_t bytes = 0;
  for (const RowTable& table : tables) bytes += table.bytes();
  return bytes;
}

Clipping ShardState::make_clipping(const ProcessConfig& config) const {
  return {config.job, config.model.layout, versions.range(), config.blocks.block_floats,
          versions.math()};
}

void ShardState::begin_decisions(const std::optional<OrderedUpdate>& ordered) {
  const std::optional<LaneId> lane = std::exchange(last_ordered, std::nullopt);
  if (lane && previous_decisions.ordered.size() == decisions.ordered.size()) {
    previous_decisions.save_at = decisions.save_at;
    previous_decisions.ordered[index_of(*lane)] = decisions.ordered[index_of(*lane)];
  } else {
    previous_decisions = decisions;
  }
  if (!ordered) return;
  const SliceRequest& request = ordered->request;
  last_ordered = request.lane;
  decisions.ordered.resize(std::max<std::size_t>(decisions.ordered.size(), request.lanes));
  decisions.ordered[index_of(request.lane)] = *ordered;
}

void ShardState::clear_tables(const ProcessConfig& config) {
  tables.clear();
  for (const TableLayout& layout : config.model.layout.tables) {
    tables.emplace_back(config.job, layout, ids, step());
  }
}

void ShardState::update_tables(const TableSums& gradients, double weight,
                               const ThreadPool& threads) {
  const RowSums none;
  for (std::size_t index = 0; index < tables.size(); ++index) {
    tables[index].update(gradients.empty() ? none : gradients[index], weight, threads);
  }
}

std::unique_ptr<ShardState> load_shard(const ProcessConfig& config, const Store& store,
                                       const LoadRequest& request) {
  const FloatRange range = request.blocks.range_of(request.shard, request.shards);
  auto state = std::make_unique<ShardState>(
      ShardState{.versions = versions_of(config, range, host_math(), Versions::Kept::last_two),
                 .ids = IdRange::of(request.shard, request.shards)});
  if (!request.origin) return state;
  const std::optional<Manifest> manifest =
      load_versions(config, store, *request.origin, state->versions);
  state->clear_tables(config);
  if (manifest) load_tables(config, store, *manifest, request, *state);
  return state;
}

std::unique_ptr<ShardState> make_dense_state(const ProcessConfig& config,
                                             std::shared_ptr<VectorMath> math) {
  // The previous version is needed only to compute a slice again for a server of tables, which can
  // be a step behind the group.
  const auto kept =
      config.model.layout.tables.empty() ? Versions::Kept::newest : Versions::Kept::last_two;
  return std::make_unique<ShardState>(ShardState{
      .versions = versions_of(config, {.count = config.blocks.floats}, std::move(math), kept)});
}

void load_dense_state(const ProcessConfig& config, const Store& store, Step origin,
                      ShardState& state) {
  load_versions(config, store, origin, state.versions);
}

}  // namespace holdfast
