#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "allreduce/dense_copy.h"
#include "allreduce/reduction.h"
#include "worker/group_seat.h"

namespace holdfast {

/// A worker's seat in the group; docs/allreduce.md has the rules that it follows.
///
/// Every view begins with three rounds: the members offer their versions, the most advanced sends
/// its state to those that lack it, and all confirm that they have it. Then come the steps.
class AllReduceSeat final : public GroupSeat {
 public:
  /// `relay` is where the supervisor listens, if it holds an MPI rank.
  static Maker maker(Context& context, const std::optional<Address>& relay = {});

  AllReduceSeat(Context& context, const std::optional<Address>& relay,
                std::function<void()> on_change);

  void adopt(const Plan& plan) override;
  void order_save(const SaveOrder& order) override;
  std::unique_ptr<Trainer> make_trainer(const Trainer::Parts& parts) override;
  void received(LinkId link, Message message, Payload payload) override;
  void closed(LinkId link, std::string_view why) override { rounds_.closed(link, why); }
  void on_tick() override { rounds_.on_tick(); }
  void describe(GroupReport& report) const override;
  const ServerReport* report_as_leader() override;
  bool take_news() override;

  /// Does the rounds, and the update, that have become possible.
  void advance();
  /// What slices may be computed from; null while the other members may lack it.
  const Versions* versions();
  /// Starts to sum the gradient of the newest of `versions`. False if it had started already.
  /// `save_at` is what the lead server has decided, if there is one.
  bool open_step(Step save_at);
  GroupReduction& reduction() { return reduction_; }

 private:
  enum class Stage : std::uint8_t { idle, loading, offering, copying, confirming, stepping };

  bool is_leader() const { return rounds_.members() > 0 && rounds_.rank() == 0; }
  /// False if it must wait.
  bool move_on();
  void offer();
  void send_state();
  void confirm();
  void begin_steps();
  void update();

  Context& context_;
  std::function<void()> on_change_;
  Plan plan_;
  SaveOrder order_;
  Rounds rounds_;
  GroupReduction reduction_;
  /// Nothing unless it is a member.
  std::optional<DenseCopy> copy_;

  /// It is idle if it is no member, or if this view cannot go on.
  Stage stage_ = Stage::idle;
  /// The member whose state it takes.
  std::optional<std::size_t> source_;
  bool is_whole_ = false;
  /// No member had a version to offer.
  bool is_empty_handed_ = false;
  bool has_news_ = false;
  Step save_at_ = 0;
  ServerReport report_{.shards = {{}}};
};

}  // namespace holdfast
