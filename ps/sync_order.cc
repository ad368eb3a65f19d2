#include <utility>

#include "core/params/tree.h"
#include "ps/update_order.h"

namespace holdfast {
namespace {

/// Workers push for a version only when every shard has published it, so shards are never more than
/// one version apart, and two readable versions are enough.
class SyncOrder final : public UpdateOrder {
 public:
  SyncOrder(const Context& context, const ShardState& state)
      : context_(context),
        state_(state),
        tree_(GradientCoding(context.config.job.cluster.compression, state.versions.math())) {}

  void drop_pushes() override { tree_.reset(state_.progress().cursors.size()); }
  void restart_wait() override { waiting_since_ = context_.now(); }

  bool accepts(const Push& push) const override { return push.version == state_.step(); }

  void add(LinkId /*link*/, const Push& push, Pieces gradient, TableSums& rows) override {
    // A whole tree may have been added up already, for an update that waits for its norm.
    if (tree_.first_missing()) tree_.insert(push.slices, std::move(gradient), rows);
  }

  std::optional<ReadyUpdate> next_update(bool /*is_over*/, const ThreadPool& threads) override {
    if (tree_.first_missing()) return std::nullopt;
    const auto sum = [this](FloatRange block, std::size_t thread) {
      return tree_.sum(block.offset, block.count, thread);
    };
    return ReadyUpdate{.slices = tree_.slices(), .gradient = sum, .rows = tree_.sum_rows(threads)};
  }

  void on_committed() override { drop_pushes(); }
  void on_published(Step /*version*/) override { restart_wait(); }

  Step version_of_weights(Step asked, Step /*published*/) const override { return asked; }
  Step version_of_rows(Step asked) const override { return asked; }
  /// A version is overwritten only when no push made from it can count any more.
  bool keeps_weights_lent() const override { return false; }

  void list_requests(const Progress& progress, const HeldLanes& lanes,
                     std::vector<SliceRequest>& requests) const override {
    lanes.list_requests(progress, requests);
  }

  LateLane late_lane() const override {
    return {.lane = tree_.first_missing(), .late_for = context_.now() - waiting_since_};
  }

 private:
  const Context& context_;
  const ShardState& state_;
  GradientTree tree_;
  Instant waiting_since_;
};

}  // namespace

std::unique_ptr<UpdateOrder> make_sync_order(Context& context, ShardId /*shard*/,
                                             const ShardState& state) {
  return std::make_unique<SyncOrder>(context, state);
}

}  // namespace holdfast
