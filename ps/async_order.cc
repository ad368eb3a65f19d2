#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "ps/block_decoder.h"
#include "ps/update_order.h"

namespace holdfast {
namespace {

/// Where the lead shard's PushReply goes.
struct Pusher {
  LinkId link = LinkId::none;
  std::uint64_t serial = 0;
};

struct QueuedPush {
  Pusher pusher;
  SliceReport slice;
  Step version = 0;
  Step ordered_as = 0;
  double gradient_norm = 0;
  Pieces gradient;
  TableSums rows;
};

/// Widens a lane's share of the batch to all of it.
SliceRequest whole_batch(const Progress& progress, SliceRequest share) {
  share.examples = progress.batch_size;
  return share;
}

/// What all shards do alike in async mode: they queue pushes, and show their newest version.
class AsyncOrder : public UpdateOrder {
 public:
  AsyncOrder(Context& context, const ShardState& state)
      : context_(context), state_(state), decoder_(context.config) {}

  bool accepts(const Push& /*push*/) const final { return true; }

  Step version_of_weights(Step /*asked*/, Step published) const final { return published; }
  Step version_of_rows(Step /*asked*/) const final { return state_.step(); }
  /// A push counts although later versions have been made while it was computed.
  bool keeps_weights_lent() const final { return true; }

  void list_requests(const Progress& progress, const HeldLanes& lanes,
                     std::vector<SliceRequest>& requests) const final {
    lanes.list_requests(progress, requests);
    for (SliceRequest& request : requests) request = whole_batch(progress, request);
  }

 protected:
  void enqueue(LinkId link, const Push& push, Pieces gradient, TableSums& rows) {
    expect(push.slices.size() == 1, "an async push is one slice");
    queue_.push_back({.pusher = {.link = link, .serial = push.serial},
                      .slice = push.slices.front(),
                      .version = push.version,
                      .ordered_as = push.ordered_as,
                      .gradient_norm = push.gradient_norm,
                      .gradient = std::move(gradient),
                      .rows = std::exchange(rows, std::exchange(spare_rows_, {}))});
  }

  void dequeue(std::vector<QueuedPush>::iterator push) {
    spare_rows_ = std::move(push->rows);
    queue_.erase(push);
  }

  ReadyUpdate update_of(const QueuedPush& push, const std::optional<OrderedUpdate>& ordered) {
    const auto decode = [this, &push](FloatRange block, std::size_t thread) {
      const FloatRange coded = decoder_.coded_range(block);
      return decoder_.decode(push.gradient.run(coded.offset, coded.count), thread);
    };
    return {.slices = {&push.slice, 1},
            .gradient = decode,
            .rows = push.rows,
            .ordered = ordered,
            .gradient_norm = push.gradient_norm};
  }

  Context& context_;
  const ShardState& state_;
  /// It is bounded: a worker has one push at the lead shard at a time, and a lane one update under
  /// way at the other shards.
  std::vector<QueuedPush> queue_;

 private:
  BlockDecoder decoder_;
  /// The memory of the last push to leave the queue, for the next one's rows.
  TableSums spare_rows_;
};

/// The lead shard takes pushes as they come, and answers each with its place or with a refusal.
class LeadAsyncOrder final : public AsyncOrder {
 public:
  LeadAsyncOrder(Context& context, const ShardState& state)
      : AsyncOrder(context, state), epoch_(state.progress().epoch) {}

  void drop_pushes() override {
    queue_.clear();
    unanswered_.reset();
  }

  void restart_wait() override { waiting_since_ = context_.now(); }

  void add(LinkId link, const Push& push, Pieces gradient, TableSums& rows) override {
    enqueue(link, push, std::move(gradient), rows);
    const std::size_t lane = index_of(push.slices.front().request.lane);
    last_push_of_lane_.resize(std::max(last_push_of_lane_.size(), lane + 1));
    last_push_of_lane_[lane] = context_.now();
  }

  std::optional<ReadyUpdate> next_update(bool is_over, const ThreadPool& /*threads*/) override {
    for (; !queue_.empty(); dequeue(queue_.begin())) {
      const QueuedPush& push = queue_.front();
      if (!is_over && is_next_of_lane(push.slice.request) && is_fresh(push)) {
        return update_of(push,
                         OrderedUpdate{.step = state_.step() + 1, .request = push.slice.request});
      }
      context_.send(push.pusher.link, PushReply{.serial = push.pusher.serial});
    }
    return std::nullopt;
  }

  void on_committed() override {
    unanswered_ = queue_.front().pusher;
    dequeue(queue_.begin());
    // A lane that ran dry early has had nothing to push until the new epoch.
    if (std::exchange(epoch_, state_.progress().epoch) != state_.progress().epoch) restart_wait();
  }

  void on_published(Step version) override {
    if (const std::optional<Pusher> pusher = std::exchange(unanswered_, std::nullopt)) {
      context_.send(pusher->link, PushReply{.serial = pusher->serial,
                                            .ordered_as = version,
                                            .save_at = state_.decisions.save_at});
    }
  }

  LateLane late_lane() const override {
    const std::vector<Cursor>& cursors = state_.progress().cursors;
    LateLane latest;
    for (std::size_t lane = 0; lane < cursors.size(); ++lane) {
      const Instant heard = lane < last_push_of_lane_.size() ? last_push_of_lane_[lane] : Instant{};
      const Duration late_for = context_.now() - std::max(heard, waiting_since_);
      if (!cursors[lane].dry && late_for > latest.late_for) {
        latest = {.lane = lane_at(lane), .late_for = late_for};
      }
    }
    return latest;
  }

 private:
  /// A lane's cursor is its sequence number: a second copy of an update starts from an old one.
  bool is_next_of_lane(const SliceRequest& request) const {
    const Progress& progress = state_.progress();
    return index_of(request.lane) < progress.cursors.size() &&
           request == whole_batch(progress, next_request(progress, request.lane));
  }

  bool is_fresh(const QueuedPush& push) const {
    const std::optional<Step>& most = context_.config.job.train.max_staleness;
    return !most || state_.step() - push.version <= *most;
  }

  /// The worker whose update is committed and not yet published.
  std::optional<Pusher> unanswered_;
  std::uint64_t epoch_;
  Instant waiting_since_;
  std::vector<Instant> last_push_of_lane_;
};

/// Any other shard applies pushes in the order that the lead has given them, and answers none.
class NonLeadAsyncOrder final : public AsyncOrder {
 public:
  using AsyncOrder::AsyncOrder;

  void drop_pushes() override { queue_.clear(); }
  void restart_wait() override {}

  void add(LinkId link, const Push& push, Pieces gradient, TableSums& rows) override {
    if (push.ordered_as <= state_.step() || find(push.ordered_as) != queue_.end()) return;
    enqueue(link, push, std::move(gradient), rows);
  }

  std::optional<ReadyUpdate> next_update(bool /*is_over*/, const ThreadPool& /*threads*/) override {
    const auto next = find(state_.step() + 1);
    if (next == queue_.end()) return std::nullopt;
    return update_of(*next, std::nullopt);
  }

  void on_committed() override { dequeue(find(state_.step())); }
  void on_published(Step /*version*/) override {}
  LateLane late_lane() const override { return {}; }

 private:
  std::vector<QueuedPush>::iterator find(Step ordered_as) {
    return std::ranges::find(queue_, ordered_as, &QueuedPush::ordered_as);
  }
};

}  // namespace

std::unique_ptr<UpdateOrder> make_async_order(Context& context, ShardId shard,
                                              const ShardState& state) {
  if (shard == kLeadShard) return std::make_unique<LeadAsyncOrder>(context, state);
  return std::make_unique<NonLeadAsyncOrder>(context, state);
}

}  // namespace holdfast
