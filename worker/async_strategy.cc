#include <algorithm>
#include <vector>

#include "core/params/clipping.h"
#include "worker/open_pushes.h"
#include "worker/strategy.h"

namespace holdfast {
namespace {

/// The shortest time after which a waiting pull is replaced by one that takes any version.
constexpr Duration kShortestPullTimeout = std::chrono::milliseconds(250);

/// Computes a whole batch from one lane and the newest weights, has the lead shard give it a place
/// in the order of updates, and pushes it to the other shards with that place. Every shard applies
/// the same updates in the same order, so each step is a consistent cut.
///
/// A lane's next update starts only when every shard has its last. If a worker dies in between, the
/// lane's next holder computes that update again, for the shards that lack it.
class AsyncTrainer final : public Trainer {
 public:
  explicit AsyncTrainer(const Parts& parts)
      : parts_(parts),
        clipping_(parts.context.config.job, parts.context.config.model.layout,
                  {.count = parts.context.config.blocks.floats},
                  parts.context.config.blocks.block_floats) {
    replan();
  }

  void advance() override {
    if (!parts_.runner.is_idle()) return;
    if (std::exchange(is_computing_, false)) {
      Computed* computed = parts_.runner.result();
      computed != nullptr ? push(*computed) : replan();
    }
    if (awaited() != nullptr) return;
    if (!parts_.shards.is_pulled()) {
      // The awaited update may be blocked by one that only this worker can now repair.
      const Duration timeout =
          std::max(kShortestPullTimeout, 4 * parts_.runner.stopwatch().slice_time());
      if (waiting_since_ && parts_.context.now() - *waiting_since_ > timeout) pull(0);
      return;
    }

    const std::span<const Weights> answers = parts_.shards.answers();
    version_ = std::ranges::min_element(answers, {}, &Weights::newest)->newest;
    open_.close_if([&](const Push& push) { return push.ordered_as <= version_; });
    const Weights& lead = answers[index_of(kLeadShard)];
    save_at_ = lead.decisions.save_at;
    if (start_repair(lead.decisions)) return;
    if (!is_finished(lead.newest, lead.progress.epoch, parts_.context.config.job.train)) {
      const bool may_start = !parts_.plan.limit.is_reached(lead.newest, lead.progress.epoch);
      if (!may_start || !start_next_lane(lead)) pull(version_ + 1);
    } else if (version_ < lead.newest) {
      pull(lead.newest);
    }
  }

  void replan() override { pull(0); }

  void push_again() override {
    for (OpenPushes::Entry& entry : open_.entries()) send(entry);
  }

  void on_push_reply(const PushReply& reply) override {
    OpenPushes::Entry* entry = awaited();
    if (entry == nullptr || reply.serial != entry->message.serial) return;
    if (reply.ordered_as) {
      entry->message.ordered_as = *reply.ordered_as;
      entry->message.save_at = reply.save_at;
      send(*entry);
    } else {
      open_.close_if([](const Push& push) { return push.ordered_as == 0; });
    }
    pull(reply.ordered_as.value_or(0));
  }

  Step version() const override { return version_; }

 private:
  /// The open push with this place in the order.
  OpenPushes::Entry* find_open(Step ordered_as) {
    for (OpenPushes::Entry& entry : open_.entries()) {
      if (entry.message.ordered_as == ordered_as) return &entry;
    }
    return nullptr;
  }

  /// The push that the lead shard has yet to answer.
  OpenPushes::Entry* awaited() { return find_open(0); }

  void pull(Step at_least) {
    waiting_since_.reset();
    if (parts_.plan.lanes.own.empty()) return parts_.shards.release();
    // A pull tells servers that the weights they lent are free, and the runner may be reading them.
    if (is_computing_) return;
    if (at_least > 0) waiting_since_ = parts_.context.now();
    parts_.shards.pull(at_least);
  }

  /// Others may have gone on to a segment that this worker's plan lacks.
  bool can_read(const SliceRequest& request) const {
    const std::optional<Segment>& segment = parts_.plan.segment;
    return !parts_.context.config.job.data.follow ||
           (segment && segment->number == request.from.epoch);
  }

  bool start_repair(const Decisions& decisions) {
    const auto update = std::ranges::find_if(decisions.ordered, [&](const OrderedUpdate& last) {
      return last.step > version_ && find_open(last.step) == nullptr && can_read(last.request);
    });
    if (update == decisions.ordered.end()) return false;
    start(*update);
    return true;
  }

  bool start_next_lane(const Weights& lead) {
    const std::vector<SliceRequest>& held = lead.requests;
    const auto turn = static_cast<std::size_t>(
        std::ranges::upper_bound(held, last_lane_, {}, &SliceRequest::lane) - held.begin());
    for (std::size_t tried = 0; tried < held.size(); ++tried) {
      const SliceRequest& request = held[(turn + tried) % held.size()];
      const auto is_under_way = [&](const OrderedUpdate& last) {
        return last.request.lane == request.lane && last.step > version_;
      };
      if (request.from.dry || std::ranges::any_of(lead.decisions.ordered, is_under_way)) continue;
      last_lane_ = request.lane;
      start({.request = request});
      return true;
    }
    return false;
  }

  void start(const OrderedUpdate& update) {
    computing_as_ = update.step;
    is_computing_ = true;
    // Shards may be at different versions, so one version may stand for other weights each time.
    parts_.runner.forget_weights();
    parts_.runner.start({&update.request, 1}, version_, parts_.shards.weights());
  }

  /// An update is this worker's alone, so the shards need not ask each other for its norm.
  double norm_of(const Computed& computed) {
    if (!clipping_.needs_norm() || !computed.gradient) return 0;
    const Blocks& blocks = parts_.context.config.blocks;
    const GradientCoding coding(parts_.context.config.job.cluster.compression);
    decoded_.resize(blocks.block_floats);
    SquareSum squares;
    for (std::size_t offset = 0; offset < blocks.floats; offset += blocks.block_floats) {
      const std::size_t count = std::min(blocks.block_floats, blocks.floats - offset);
      const auto coded =
          computed.gradient->values().subspan(coding.floats_for(offset), coding.floats_for(count));
      clipping_.measure(offset, coding.decode(coded, decoded_), squares);
    }
    Clipping::measure(computed.rows, squares);
    return squares.root();
  }

  void push(Computed& computed) {
    const double norm = norm_of(computed);
    OpenPushes::Entry& entry = open_.add(computed, parts_.shards);
    entry.message.gradient_norm = norm;
    entry.message.version = version_;
    entry.message.ordered_as = computing_as_;
    entry.message.save_at = save_at_;
    entry.message.serial = ++serial_;
    send(entry);
    if (computing_as_ != 0) pull(0);
  }

  void send(OpenPushes::Entry& entry) const {
    entry.message.revision = parts_.plan.revision;
    for (std::size_t index = 0; index < parts_.shards.shards(); ++index) {
      const ShardId shard = shard_at(index);
      if ((shard == kLeadShard) == (entry.message.ordered_as == 0)) {
        parts_.shards.push(shard, entry.message, entry.gradient);
      }
    }
  }

  Parts parts_;
  Clipping clipping_;
  std::vector<float> decoded_;
  /// Every shard has this version or a later one.
  Step version_ = 0;
  Step save_at_ = 0;
  LaneId last_lane_{};
  bool is_computing_ = false;
  Step computing_as_ = 0;
  std::uint64_t serial_ = 0;
  std::optional<Instant> waiting_since_;
  OpenPushes open_;
};

class AsyncStrategy final : public WorkerStrategy {
 public:
  explicit AsyncStrategy(Blocks blocks) : blocks_(blocks) {}

  std::optional<Blocks> served_blocks(const Placement& /*placement*/) const override {
    return blocks_;
  }
  std::unique_ptr<Trainer> make_trainer(const Trainer::Parts& parts) override {
    return std::make_unique<AsyncTrainer>(parts);
  }

 private:
  Blocks blocks_;
};

}  // namespace

std::unique_ptr<WorkerStrategy> make_async_strategy(Context& context,
                                                    const std::function<void()>& /*on_change*/) {
  return std::make_unique<AsyncStrategy>(context.config.blocks);
}

}  // namespace holdfast
