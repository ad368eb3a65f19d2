#include "fault/departures.h"

#include <algorithm>
#include <csignal>

namespace holdfast {

bool Departures::advance() {
  bool is_anyone_leaving = false;
  for (const auto& [incarnation, supervisor] : membership_.supervisors()) {
    if (supervisor.report.stop_signal == 0 || supervisor.link == LinkId::none) continue;
    is_anyone_leaving = true;
    const auto is_child = [id = incarnation](const Replica& replica) {
      return replica.identity.supervisor == id;
    };
    if (!may_go(incarnation, is_child)) continue;
    dismiss(supervisor);
    return true;
  }
  for (auto& [name, server] : membership_.replicas()) {
    if (!server.serving.leaving || !server.is_present() || server.link == LinkId::none) continue;
    is_anyone_leaving = true;
    const auto is_it = [it = &server](const Replica& replica) { return &replica == it; };
    if (!may_go(server.identity.incarnation, is_it)) continue;
    context_.send(server.link, End{.exit_status = kStopped, .line = "may go"});
    membership_.give_up(server, std::string(kCancelled), context_.now());
    return true;
  }
  if (!is_anyone_leaving) waiting_.clear();
  return false;
}

bool Departures::may_go(Incarnation leaver, const Planner::ReplicaFilter& going) {
  if (!planner_.keeps_state()) return true;
  // With no worker left the shards may stand at different steps, which cannot be saved.
  bool takes_worker = false;
  bool leaves_worker = false;
  for (const auto& [name, replica] : membership_.replicas()) {
    if (replica.can_train()) (going(replica) ? takes_worker : leaves_worker) = true;
  }
  if (planner_.keeps_state_without(going) && (leaves_worker || !takes_worker)) return true;
  if (!waiting_.contains(leaver)) waiting_[leaver] = checkpointer_.demand();
  return checkpointer_.is_met_or_timed_out(waiting_[leaver]);
}

void Departures::dismiss(const KnownSupervisor& supervisor) {
  const bool was_interrupted = supervisor.report.stop_signal == SIGINT;
  const End end{.exit_status = was_interrupted ? kInterrupted : kStopped,
                .line = "left the job, which goes on"};
  const Incarnation incarnation = supervisor.identity.incarnation;
  context_.send(supervisor.link, end);
  for (const auto& [name, replica] : membership_.replicas()) {
    if (replica.identity.supervisor == incarnation) context_.send(replica.link, end);
  }
  membership_.dismiss(incarnation, was_interrupted ? "left (Ctrl-C)" : "left (SIGTERM)",
                      context_.now());
}

}  // namespace holdfast
