#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/params/clipping.h"
#include "core/params/row_sums.h"
#include "core/params/row_table.h"
#include "core/params/versions.h"
#include "core/protocol/actor.h"

namespace holdfast {

/// All that a copy of a shard holds, and that a follower brings along when it is promoted. For one
/// thread at a time.
struct ShardState {
  Versions versions;
  IdRange ids;
  /// In the order of the layout's tables, and at the newest version.
  std::vector<RowTable> tables;
  /// The lead shard's, as of the newest version and of the one before.
  Decisions decisions;
  Decisions previous_decisions;
  /// If it is known, the one lane in whose `ordered` those two differ.
  std::optional<LaneId> last_ordered;

  const Progress& progress() const { return versions.newest().progress; }
  Step step() const { return progress().step; }
  std::uint64_t table_bytes() const;
  /// For this shard's gradients.
  Clipping make_clipping(const ProcessConfig& config) const;

  /// For the lead shard, before each update: keeps the decisions as the previous ones, and records
  /// the update's place in the async order if it has one.
  void begin_decisions(const std::optional<OrderedUpdate>& ordered);

  /// Replaces the tables with empty ones.
  void clear_tables(const ProcessConfig& config);
  void update_tables(const TableSums& gradients, double weight,
                     const ThreadPool& threads = ThreadPool());
};

struct LoadRequest {
  /// The dense parameters of all `shards` together.
  Blocks blocks;
  ShardId shard{};
  std::size_t shards = 1;
  /// The step of the checkpoint to load; nothing for buffers with no version, as a follower needs.
  std::optional<Step> origin;
  /// Called now and then with the bytes that the tables have reached. If it returns false the load
  /// is given up, with an Error.
  std::function<bool(std::uint64_t)> should_continue;
};

// The functions below are slow, and safe on any thread. They throw DamagedCheckpoint, or Error if
// memory is short.

std::unique_ptr<ShardState> load_shard(const ProcessConfig& config, const Store& store,
                                       const LoadRequest& request);

/// Buffers for all dense parameters, in the memory of `math`, with no version and no table: an
/// all-reduce worker's state.
std::unique_ptr<ShardState> make_dense_state(const ProcessConfig& config,
                                             std::shared_ptr<VectorMath> math);
/// Fills a result of `make_dense_state` with the version `origin`.
void load_dense_state(const ProcessConfig& config, const Store& store, Step origin,
                      ShardState& state);

}  // namespace holdfast
