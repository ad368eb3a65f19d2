#pragma once

#include <map>

#include "fault/planner.h"

namespace holdfast {

/// Releases the servers and supervisors that have been asked to end while the job goes on. If the
/// job would lose work with them, a checkpoint comes first.
class Departures {
 public:
  Departures(Context& context, Membership& membership, const Planner& planner,
             Checkpointer& checkpointer)
      : context_(context),
        membership_(membership),
        planner_(planner),
        checkpointer_(checkpointer) {}

  /// Releases one at most, since that changes who can be spared. True if it did.
  bool advance();

 private:
  bool may_go(Incarnation leaver, const Planner::ReplicaFilter& going);
  void dismiss(const KnownSupervisor& supervisor);

  Context& context_;
  Membership& membership_;
  const Planner& planner_;
  Checkpointer& checkpointer_;
  std::map<Incarnation, Checkpointer::Demand> waiting_;
};

}  // namespace holdfast
