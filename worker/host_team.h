#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "collectives/communicator.h"
#include "worker/trainer.h"

namespace holdfast {

/// A worker's place in the team that the plan gives it. It outlasts teams and views. Its calls are
/// for the node's thread, and none waits: NCCL is called on a background thread, one task at a
/// time. A team is only ever a short cut, so a failure is reported to the master and never thrown.
class HostTeam {
 public:
  /// For a charter that it `suits`. `on_change` is called when a task has ended.
  HostTeam(Context& context, std::function<void()> on_change);

  /// Whether such a worker can be in a team.
  static bool suits(const Charter& charter);

  void adopt(const Plan& plan);

  /// The team that is fit for work, or none.
  TeamId ready() const { return stage_ == Stage::ready ? team_.id : TeamId::none; }
  /// Whether `requests`, of a step with this many lanes, are what the team expects of this worker.
  bool expects(std::span<const SliceRequest> requests, std::size_t lanes) const;
  /// Adds those to the others', in place of any that have yet to be begun.
  void contribute(const OpenPushes::Entry& own);
  /// The newest sum, once, for the captain to push.
  std::optional<OpenPushes::Entry> take_sum() { return std::exchange(sum_, std::nullopt); }

  /// Nothing once it has given up on teams.
  std::optional<TeamReport> report() const;

 private:
  enum class Stage : std::uint8_t { alone, awaiting_ticket, joining, ready, failed };

  GroupRank rank() const;
  Instant deadline() const { return context_.now() + context_.charter.timeout(); }
  /// Starts the task that the stage calls for, if any.
  void advance();
  void make_ticket();
  void make_group();
  void join();
  void add(OpenPushes::Entry own);
  /// `on_success` is left out if the team has changed meanwhile.
  void run(std::function<void()> work, std::function<void()> on_success);
  void fail(const std::exception_ptr& error);

  Context& context_;
  std::function<void()> on_change_;
  BufferPool sums_;
  Team team_;
  std::size_t lanes_ = 0;
  Stage stage_ = Stage::alone;
  bool is_busy_ = false;
  /// The teams that have failed since the last sum.
  std::uint32_t failures_ = 0;
  TeamReport report_;
  /// Were it dropped while the last is under way, two members could miss each other for ever.
  std::optional<OpenPushes::Entry> next_;
  std::optional<OpenPushes::Entry> sum_;

  /// What a task works on. They are the background thread's while it runs.
  std::unique_ptr<Communicator> made_;
  std::shared_ptr<Buffer> gradient_;
  std::shared_ptr<Buffer> room_;
  /// Of `team_`, unless it is still to be destroyed. The node's thread only aborts it.
  std::shared_ptr<Communicator> group_;
};

}  // namespace holdfast
