#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "collectives/all_reduce.h"
#include "collectives/host_exchange.h"
#include "core/protocol/actor.h"

namespace holdfast {

/// A worker's place in the team that the plan gives it: the workers of a host, who add their
/// subtrees in shared memory so that the host pushes one. It outlasts teams and views. A team is
/// only ever a short cut, so a failure is reported to the master and never thrown. For the node's
/// thread; it must outlive the runtime's tasks.
///
/// Members may skip versions, so each sum begins with a round in which they name theirs. One that
/// is behind another drops its gradient, and one that is ahead names its version again.
class HostTeam {
 public:
  /// A subtree's gradient, as far as it is final.
  struct Part {
    Step version = 0;
    std::vector<SliceReport> slices;
    GradientEnd end;
  };

  /// `on_change` is called when a background task has ended.
  HostTeam(Context& context, std::function<void()> on_change);

  void adopt(const Plan& plan);
  /// The owner must pass its events on to the exchange.
  Exchange& exchange() { return exchange_; }
  /// Does the rounds that have become possible.
  void advance();

  /// The team that is fit for work, or none.
  TeamId ready() const;
  /// Whether `requests` are what the team expects of this worker.
  bool expects(std::span<const SliceRequest> requests) const;
  /// Takes the worker's own subtree as AllReduce::offer does, in place of any of an older version
  /// not yet begun.
  void offer(Part own);
  /// For the first member: the team's sum. It comes again as it grows, and once from offset 0, with
  /// its slices.
  std::optional<Part> take_sum();

  /// Nothing once the worker has given up on teams.
  std::optional<TeamReport> report() const;

 private:
  enum class Stage : std::uint8_t { alone, allocating, greeting, idle, lining_up, summing };

  /// Goes on to the next stage. False if it must wait.
  bool move_on();
  void line_up();
  void compare_versions();
  void finish_sum();
  void fail(std::string_view why);

  Context& context_;
  std::function<void()> on_change_;
  HostExchange exchange_;
  AllReduce reduction_;

  Team team_;
  std::size_t lanes_ = 0;
  Stage stage_ = Stage::alone;
  /// The buffer for the sum. Each team has its own, since a member of the last team may still be
  /// reading that one's.
  std::shared_ptr<Buffer> sum_buffer_;
  std::optional<Part> current_;
  std::optional<Part> next_;
  /// The version of the last part that was begun.
  std::optional<Step> begun_;
  std::optional<Part> sum_;

  /// How many teams have failed since the last sum.
  std::uint32_t failures_ = 0;
  TeamReport report_;
};

}  // namespace holdfast
