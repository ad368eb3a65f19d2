#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collectives/all_reduce.h"
#include "worker/allreduce/dense_copy.h"
#include "worker/strategy.h"

namespace holdfast {

/// The GPU that holds an all-reduce worker's state.
struct ExchangeGpu {
  /// Called on the node's thread. Its work runs beside the model's.
  std::shared_ptr<VectorMath> math;
  std::uint32_t ordinal = 0;
  /// As in GpuExchange::Options.
  std::string uuid;
};

/// The subtrees that a worker has computed from one version. They outlast a view, so that a change
/// of members costs only the slices that have moved.
struct OwnSubtrees {
  std::optional<Step> version;
  std::vector<Computed> finished;
  /// The SliceRunner's task, or its result, is one more subtree of `version`.
  bool is_computing = false;
};

/// A worker's part in the all-reduce group; docs/architecture.md has the rules that it follows.
///
/// Every view begins with the members offering their versions. The most advanced then sends its
/// last gradient to those that are a step behind, and its state to newcomers that cannot wait. All
/// confirm that they are level, and the steps begin. While any member is catching up, each step
/// begins with a piece of the state.
class AllReduceStrategy final : public WorkerStrategy {
 public:
  /// `relay` is where the supervisor listens, if it holds an MPI rank.
  static Make maker(const std::optional<Address>& relay = {},
                    const std::optional<ExchangeGpu>& gpu = {});

  AllReduceStrategy(Context& context, const std::optional<Address>& relay,
                    const std::optional<ExchangeGpu>& gpu, std::function<void()> on_change);

  bool is_ready() const override;
  void adopt(const Plan& plan) override;
  std::optional<Blocks> served_blocks(const Placement& placement) const override;
  void order_save(const SaveOrder& order) override;
  std::unique_ptr<Trainer> make_trainer(const Trainer::Parts& parts) override;
  void received(LinkId link, Message message, const Payload& payload) override;
  void closed(LinkId link, std::string_view why) override { exchange_->closed(link, why); }
  void on_tick() override { exchange_->on_tick(); }
  void describe(WorkerReport& worker) override;
  ServerReport* report_as_leader() override;
  bool take_news() override;

  /// Does the rounds, and the update, that have become possible.
  void advance();
  /// What slices may be computed from; null while the other members may lack it.
  const Versions* versions();
  /// Starts to sum the gradient of the newest of `versions`. False if it had started already.
  /// `save_at` is what the lead server has decided, if there is one.
  bool open_step(Step save_at);
  /// The dense parameters' part of the squared norm, while the step waits for the tables' parts
  /// and otherwise null.
  const SquareSum* norm_part() const {
    return stage_ == Stage::awaiting_norm ? copy_.norm_part() : nullptr;
  }
  /// Ends that wait with the norm of the whole gradient.
  void take_norm(double norm);
  AllReduce& reduction() { return reduction_; }
  /// Whether anyone could use the end of a gradient before the rest.
  bool has_peers() const { return exchange_->members() > 1; }
  OwnSubtrees& own_subtrees() { return own_subtrees_; }

 private:
  enum class Stage : std::uint8_t {
    /// The worker is no member, or this view cannot go on.
    idle,
    loading,
    comparing_versions,
    replaying,
    updating_in_replay,
    copying,
    confirming,
    streaming_state,
    stepping,
    awaiting_norm,
    updating
  };
  /// What a member lacks when a view begins.
  enum class Need : std::uint8_t { nothing, last_gradient, state_at_once, state_step_by_step };

  bool is_leader() const { return exchange_->members() > 0 && exchange_->rank() == 0; }
  bool is_needed(Need need) const;
  bool needs(Need need) const { return needs_[exchange_->rank()] == need; }

  /// Goes on to the next stage. False if it must wait.
  bool move_on();
  void begin(Stage stage, Round round);
  /// A round in which the source sends what `make` returns to the members with this need.
  void serve(Stage stage, Need need, const std::function<std::vector<ExchangeBlock>()>& make);
  void offer();
  void compare_offers();
  void copy_or_confirm();
  void begin_step();
  void update(std::span<const ExchangeBlock> terms, Step save_at);
  void replay();
  /// Goes on after an update that has ended.
  void finish_update();

  Context& context_;
  Instant started_;
  bool has_relay_;
  Plan plan_;
  SaveOrder order_;
  std::unique_ptr<Exchange> exchange_;
  AllReduce reduction_;
  DenseCopy copy_;
  /// The timeline that `copy_` belongs to, or is being loaded for.
  Timeline timeline_ = Timeline::none;
  /// The terms of the last update. Their memory is written again only in a step that every member
  /// has begun, and then nobody can need them.
  std::vector<ExchangeBlock> last_gradient_;
  OwnSubtrees own_subtrees_;

  Stage stage_ = Stage::idle;
  /// By rank.
  std::vector<Need> needs_;
  /// The rank of the member that sends the others what they need.
  std::size_t source_ = 0;
  /// The `gradient_norm` of its version.
  double source_norm_ = 0;
  std::size_t pieces_copied_ = 0;
  std::size_t pieces_fed_ = 0;
  bool is_whole_ = false;
  /// No member had a version to offer.
  bool has_no_offer_ = false;
  bool has_news_ = false;
  Step save_at_ = 0;
  ServerReport report_{.shards = {{}}};
};

}  // namespace holdfast
