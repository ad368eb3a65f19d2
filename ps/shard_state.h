#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/params/row_sums.h"
#include "core/params/row_table.h"
#include "core/params/versions.h"
#include "core/protocol/actor.h"

namespace holdfast {

/// All that a copy of a shard holds, and that a follower brings along when it is promoted.
struct ShardState {
  Versions versions;
  IdRange ids;
  /// As in the layout, and at the newest version.
  std::vector<RowTable> tables;
  /// As of the newest version, and the one before.
  Decisions decisions;
  Decisions previous_decisions;

  Step step() const { return versions.newest().progress.step; }
  std::uint64_t table_bytes() const;

  /// On the lead shard, before the update that is made of `slices`: gives it its place in the
  /// order.
  void begin_decisions(std::span<const SliceReport> slices, Mode mode);

  /// Replaces the tables with empty ones.
  void clear_tables(const ProcessConfig& config);
  void update_tables(const TableSums& gradients, double weight,
                     const ThreadPool& threads = ThreadPool());
};

struct LoadOrder {
  ShardId shard{};
  std::size_t shards = 1;
  /// The checkpoint; nothing for the buffers alone.
  std::optional<Step> origin;
  /// Told now and then how many bytes the tables have reached. If it returns false the load is
  /// given up, with an Error.
  std::function<bool(std::uint64_t)> go_on;
};

/// It is slow, and safe on any thread. Throws DamagedCheckpoint, or Error if memory is short.
std::unique_ptr<ShardState> load_shard(const ProcessConfig& config, const Store& store,
                                       const LoadOrder& order);

/// The buffers for all dense parameters and no table, as a member of a group has them, in the
/// memory of `math`. It is slow too, as is the next, and both throw as `load_shard` does.
std::unique_ptr<ShardState> make_dense_state(const ProcessConfig& config,
                                             std::shared_ptr<VectorMath> math);
void load_dense_state(const ProcessConfig& config, const Store& store, Step origin,
                      ShardState& state);

}  // namespace holdfast
