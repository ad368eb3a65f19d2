#pragma once

#include <vector>

#include "fault/planner.h"
#include "fault/stragglers.h"

namespace holdfast {

/// Quarantines the replicas that delay training, and releases them again. They are alive, so their
/// supervisors would not restart them: they are slow, or cut off from some of the others.
class StragglerPolicy {
 public:
  struct Changes {
    std::vector<ReplicaFailure> quarantined;
    std::vector<Identity> returned;
  };

  StragglerPolicy(Context& context, Membership& membership, const Planner& planner)
      : context_(context), membership_(membership), planner_(planner) {}

  Changes review(const Overview& overview);

 private:
  void check_workers(const Overview& overview, Changes& changes);
  void check_group(Changes& changes);
  void check_servers(const Overview& overview, Changes& changes);
  void release_quarantined(Changes& changes);
  std::optional<Straggler> find_late(const Overview& overview,
                                     std::span<const LaneHolder> holders) const;

  bool servers_are_responsive(const Overview& overview) const;
  void quarantine(Replica& replica, std::string cause, Duration held_up, Changes& changes) const;

  Context& context_;
  Membership& membership_;
  const Planner& planner_;
  Stragglers stragglers_;
};

}  // namespace holdfast
