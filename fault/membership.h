#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/net/runtime.h"
#include "core/protocol/control_messages.h"

namespace holdfast {

/// A process that speaks to the master.
struct Member {
  Identity identity;
  /// None while the process is disconnected.
  LinkId link = LinkId::none;
  Instant joined;
  Instant heard;
  /// When the link closed, if the process has not come back since.
  std::optional<Instant> hung_up;
};

/// The latest incarnation of a worker, a server or an evaluator.
struct Replica : Member {
  enum class Presence : std::uint8_t { present, lost, retired };

  Presence presence = Presence::present;
  /// An earlier master counted on it, and it has yet to call this one.
  bool is_presumed = false;
  Instant lost_at;
  WorkerReport work;
  ServerReport serving;
  /// A quarantined replica is slow or hard to reach: it gets work only if no other can.
  std::optional<Instant> quarantined_at;
  std::uint32_t quarantines = 0;

  ReplicaName name() const { return *identity.name; }
  bool is_present() const { return presence == Presence::present; }
  bool can_train() const {
    return is_present() && name().role == Role::worker && work.ready && work.bad_input.empty();
  }
  /// The replica has been heard within the last few heartbeats.
  bool is_responsive(Instant now) const {
    return is_present() && link != LinkId::none && now - heard < 5 * kHeartbeat;
  }
};

struct KnownSupervisor : Member {
  SupervisorReport report;
};

/// A replica that the job has stopped counting on.
struct ReplicaFailure {
  Identity identity;
  /// Completes "worker 1 on node3 ...".
  std::string cause;
  /// The cause is a guess, which the replica's supervisor may yet correct.
  bool is_guess = false;
  Instant since;
  /// The newest plan that the replica had acted on, and whether it was computing.
  Revision revision = Revision::none;
  bool was_busy = false;
  /// It was the master, and this one has taken its place on another supervisor.
  bool has_moved = false;
};

ReplicaFailure loss_of(const Replica& replica, std::string cause, Instant since);

/// "worker 1 on node3".
std::string describe(const Identity& identity);

/// Who is in the job, and the failure detector. It sends nothing: it is told what happened, and
/// hands out losses. Pointers and references into it last until a member is admitted or checked.
class Membership {
 public:
  Membership(const ClusterOptions& options, Instant now, bool workers_hold_state = false);

  /// Adds a replica that an earlier master counted on. It counts as present until it is known not
  /// to be.
  void presume(const Holder& holder, Instant now, Role role = Role::ps);
  /// False if the replica is retired, or a live process of another supervisor has its name. A
  /// replica that was given up is present again.
  bool admit(LinkId link, const Identity& identity, Instant now);
  void hung_up(LinkId link, Instant now);
  /// Gives up the replicas that have been silent or stuck for too long.
  void check(Instant now);
  void give_up(Replica& replica, std::string cause, Instant since);
  /// Takes a supervisor's report of a child's death.
  void died(const Death& death, const KnownSupervisor& supervisor, Instant now);
  void retire(ReplicaName name, Incarnation supervisor);
  /// Forgets a supervisor that is leaving, and gives up its replicas.
  void dismiss(Incarnation supervisor, const std::string& cause, Instant now);

  bool has_losses() const { return !losses_.empty(); }
  std::vector<ReplicaFailure> take_losses() { return std::exchange(losses_, {}); }
  /// Links that belong to nobody any more.
  std::vector<LinkId> take_dead_links() { return std::exchange(dead_links_, {}); }
  /// Frozen or stuck replicas that their supervisors should kill.
  std::vector<std::pair<LinkId, Restart>> take_restarts() { return std::exchange(restarts_, {}); }

  /// Each `hear_` function notes that the link's member has been heard, and returns it; null if the
  /// link belongs to no member of that kind.
  Replica* hear_replica(LinkId link, Instant now);
  KnownSupervisor* hear_supervisor(LinkId link, Instant now);

  std::map<ReplicaName, Replica>& replicas() { return replicas_; }
  const std::map<ReplicaName, Replica>& replicas() const { return replicas_; }
  const std::map<Incarnation, KnownSupervisor>& supervisors() const { return supervisors_; }
  /// `find` returns null unless the replica is present.
  const Replica* find(const Holder& server) const;
  const Replica* find(Incarnation incarnation) const;
  /// Null unless the supervisor is connected.
  const KnownSupervisor* supervisor_of(const Replica& replica) const;
  /// Lost a short while ago, with a supervisor to start it again.
  bool is_coming_back(const Replica& replica, Instant now) const;
  bool is_leaving(const Replica& replica) const;
  /// How long the master has been listening, as of the last check.
  Duration awake_for() const { return checked_ - first_checked_.value_or(checked_); }
  /// Every open link.
  std::vector<LinkId> links() const;

 private:
  void check_replica(Replica& replica, Instant now);
  void drop_link(Member& member);
  void restart(Replica& replica, const std::string& cause, Instant since);

  Duration timeout_;
  Duration stuck_after_;
  bool workers_hold_state_;
  Instant checked_;
  std::optional<Instant> first_checked_;
  std::map<ReplicaName, Replica> replicas_;
  std::map<Incarnation, KnownSupervisor> supervisors_;
  std::map<LinkId, Member*> by_link_;
  /// The replicas that are or have been present, until another process takes the name.
  std::map<Incarnation, const Replica*> by_incarnation_;
  std::vector<ReplicaFailure> losses_;
  std::vector<LinkId> dead_links_;
  std::vector<std::pair<LinkId, Restart>> restarts_;
};

}  // namespace holdfast
