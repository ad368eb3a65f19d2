#pragma once

#include <vector>

#include "fault/planner.h"
#include "fault/stragglers.h"

namespace holdfast {

/// Puts the replicas that hold training up on the bench, and lets them off it again. They are
/// alive, so their supervisors would not restart them: they are slow, or cut off from some of the
/// others.
class Referee {
 public:
  struct Rulings {
    std::vector<Loss> benched;
    std::vector<Identity> returned;
  };

  Referee(Context& context, Membership& membership, const Planner& planner)
      : context_(context), membership_(membership), planner_(planner) {}

  Rulings review(const Overview& overview);

 private:
  void judge_workers(const Overview& overview, Rulings& rulings);
  void judge_group(Rulings& rulings);
  void judge_servers(const Overview& overview, Rulings& rulings);
  void clear_bench(Rulings& rulings);
  std::optional<Straggler> find_late(const Overview& overview,
                                     std::span<const LaneHolder> holders) const;
  Duration lane_time(const Overview& overview) const;
  bool servers_are_attentive(const Overview& overview) const;
  void bench(Replica& replica, std::string cause, Duration held_up, Rulings& rulings) const;

  Context& context_;
  Membership& membership_;
  const Planner& planner_;
  Stragglers stragglers_;
};

}  // namespace holdfast
