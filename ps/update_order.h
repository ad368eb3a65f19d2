#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/params/pieces.h"
#include "ps/shard_state.h"

namespace holdfast {

/// The pushes that make the next version, summed. It points into the UpdateOrder that gave it.
struct ReadyUpdate {
  std::span<const SliceReport> slices;
  /// One block of the dense sum, valid until `thread` asks for another. The threads of one
  /// ThreadPool may call it at the same time.
  std::function<std::span<const float>(FloatRange block, std::size_t thread)> gradient;
  const TableSums& rows;
  /// Set by the lead shard in async mode.
  std::optional<OrderedUpdate> ordered;
  /// As in Progress. An order leaves it out unless the pushes have told it.
  std::optional<double> gradient_norm;
};

/// The lane that a shard has waited for longest, if any, and for how long.
struct LateLane {
  std::optional<LaneId> lane;
  Duration late_for{};
};

/// All that differs between sync and async training on a shard's primary: which pushes make the
/// next update, and which version a worker reads. It holds the pushes that wait, and never changes
/// the shard's state. For the node's thread.
class UpdateOrder {
 public:
  virtual ~UpdateOrder() = default;

  /// Forgets the pushes that wait. Called for each new view, the first one too.
  virtual void drop_pushes() = 0;
  /// Lanes count as late only from now on. Called for each plan.
  virtual void restart_wait() = 0;

  /// False for a push that cannot count, whose payloads therefore need not be read.
  virtual bool accepts(const Push& push) const = 0;
  /// Takes a push that it accepts. `rows` is left with contents of no meaning.
  virtual void add(LinkId link, const Push& push, Pieces gradient, TableSums& rows) = 0;
  /// The next update if it is ready, after refusing any pushes ahead of it that must not count.
  /// `is_over` says that training stands still. After an update the next call of this function must
  /// wait for `on_committed` or `drop_pushes`, and in sync mode the update stays valid until then.
  virtual std::optional<ReadyUpdate> next_update(bool is_over, const ThreadPool& threads) = 0;
  /// The update that `next_update` gave has been applied to the state.
  virtual void on_committed() = 0;
  /// Workers may now be shown `version`.
  virtual void on_published(Step version) = 0;

  /// The version that answers a pull for `asked`, which is at most `published`.
  virtual Step version_of_weights(Step asked, Step published) const = 0;
  /// The version that answers a pull of rows for `asked`.
  virtual Step version_of_rows(Step asked) const = 0;
  /// Whether pulled weights must stay unchanged until the same link pulls again.
  virtual bool keeps_weights_lent() const = 0;
  /// Makes `requests` what `lanes` give to the update after `progress`.
  virtual void list_requests(const Progress& progress, const HeldLanes& lanes,
                             std::vector<SliceRequest>& requests) const = 0;

  virtual LateLane late_lane() const = 0;
};

/// `context` and `state` must outlive the result.
using MakeUpdateOrder = std::function<std::unique_ptr<UpdateOrder>(Context& context, ShardId shard,
                                                                   const ShardState& state)>;

/// An update is one slice of every lane, all computed from the newest version and added along the
/// summing tree.
std::unique_ptr<UpdateOrder> make_sync_order(Context& context, ShardId shard,
                                             const ShardState& state);

/// An update is a whole batch of one lane. The lead shard takes pushes as they come, and tells each
/// worker the place of its update; the other shards apply the updates in that order.
std::unique_ptr<UpdateOrder> make_async_order(Context& context, ShardId shard,
                                              const ShardState& state);

}  // namespace holdfast
