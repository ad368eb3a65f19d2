#include "fault/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "fault/group.h"
#include "fault/teams.h"

namespace holdfast {
namespace {

constexpr Duration kTimeToGather = std::chrono::seconds(2);

bool has_pairing(const Placement& placement, Pairing pairing) {
  return std::ranges::count(placement.shards, pairing, &ShardPlacement::pairing) > 0;
}

}  // namespace

Planner::Planner(Context& context, EventLog& event_log, RecordWriter& record_writer,
                 const Membership& membership, Checkpointer& checkpointer, Topology& topology,
                 ReplicaCounts replica_counts)
    : context_(context),
      events_(event_log),
      record_writer_(record_writer),
      membership_(membership),
      checkpointer_(checkpointer),
      topology_(topology),
      replica_counts_(replica_counts),
      silent_until_(context.now() +
                    (record_writer.record().placement.is_empty() ? Duration{} : kHeartbeat)),
      plan_{.placement = record_writer.record().placement, .term = context.config.term} {}

void Planner::saw(Revision revision) {
  newest_seen_ = std::max(newest_seen_, revision);
  is_changed_ |= revision > plan_.revision;
}

bool Planner::advance(const Overview& overview) {
  note_backed(overview);
  place_shards(overview);
  if (context_.now() < silent_until_) return false;
  update_lanes(overview);
  if (!std::exchange(is_changed_, false)) return false;
  pick_teams();
  plan_.revision = next_revision();
  outgoing_ = plan_;
  outgoing_.lanes.dealt = static_cast<std::uint32_t>(lane_assignment_.owners().size());
  return true;
}

const Plan& Planner::plan_for(Incarnation replica) {
  const std::span<const LaneId> own = lane_assignment_.lanes_of(replica);
  outgoing_.lanes.own.assign(own.begin(), own.end());
  outgoing_.teams.clear();
  for (const Team& team : plan_.teams) {
    if (std::ranges::count(team.members, replica, &Teammate::worker) > 0) {
      outgoing_.teams.push_back(team);
    }
  }
  return outgoing_;
}

void Planner::note_backed(const Overview& overview) {
  const MasterRecord& record = record_writer_.record();
  for (const ShardReport* shard : overview.shards) {
    const Pairing pairing = shard != nullptr ? shard->backed_by : Pairing::none;
    if (pairing != Pairing::none && !record.backed.contains(pairing) &&
        has_pairing(record.placement, pairing)) {
      record_writer_.change().backed.insert(pairing);
    }
  }
}

// Nobody hears of a placement until it is on disk: a master that died with it would leave its
// successor to make another under the same numbers.
void Planner::place_shards(const Overview& overview) {
  if (proposal_) {
    if (!record_writer_.is_durable(*proposal_)) return;
    proposal_.reset();
    if (record_writer_.record().placement.view != plan_.placement.view) plan_.teams.clear();
    note_group(std::exchange(plan_.placement, record_writer_.record().placement));
    is_changed_ = true;
    return;
  }
  std::optional<Placement> next = repair(overview);
  if (!next || *next == plan_.placement) return;
  MasterRecord& record = record_writer_.change();
  record.placement = std::move(*next);
  std::erase_if(record.backed,
                [&](Pairing pairing) { return !has_pairing(record.placement, pairing); });
  proposal_ = record_writer_.latest();
}

std::optional<Placement> Planner::repair(const Overview& overview) {
  const std::vector<Candidate> servers = candidates();
  std::optional<Placement> kept = drop_losses();
  for (const ShardReport* shard : overview.shards) {
    if (shard == nullptr || shard->damage.empty()) continue;
    checkpointer_.mark_damaged(plan_.placement.origin, shard->damage);
    kept.reset();
  }
  if (expects_a_server()) return kept;
  if (kept && !wants_resharding(*kept, servers.size()))
    return copy_policy_.add_followers(std::move(*kept), servers, plan_.placement.shards.size());
  std::optional<WorkerGroup> group = topology_.first_group(membership_, is_gathering());
  if (!group || (topology_.needs_servers() && servers.empty()) || checkpointer_.is_publishing() ||
      checkpointer_.loss_of_all()) {
    return kept;
  }

  before_resharding_.reset();
  checkpointer_.on_new_timeline();
  Placement placement = deal_shards(plan_.placement, checkpointer_.newest(), servers);
  placement.group = std::move(*group);
  return copy_policy_.add_followers(std::move(placement), servers, plan_.placement.shards.size());
}

std::optional<Placement> Planner::drop_losses() {
  const Placement& before = plan_.placement;
  std::optional<Placement> kept =
      drop_lost_copies(before, record_writer_.record().backed,
                       [&](const Holder& holder) { return is_serving(holder); });
  return kept && topology_.regroup(before, membership_, events_, *kept) ? kept : std::nullopt;
}

bool Planner::is_gathering() const {
  const auto is_starting = [](const auto& entry) {
    const Replica& worker = entry.second;
    return entry.first.role == Role::worker && worker.is_present() && !worker.work.ready &&
           worker.work.bad_input.empty();
  };
  return plan_.placement.is_empty() && membership_.awake_for() < kTimeToGather &&
         (unseen(Role::worker) > 0 || std::ranges::any_of(membership_.replicas(), is_starting));
}

void Planner::note_group(const Placement& before) {
  const WorkerGroup& group = plan_.placement.group;
  if (group.members.empty() || plan_.placement.view == before.view) return;
  events_.note("group", {{"workers", std::uint64_t{group.members.size()}},
                         {"transport", group.is_relayed ? "mpi" : "own"},
                         {"gpu_transport", group.uses_nccl ? "nccl" : "none"},
                         {"catching_up", static_cast<std::uint64_t>(std::ranges::count(
                                             group.members, true, &GroupMember::is_catching_up))}});
}

// A server that comes late gets its share by way of a checkpoint.
bool Planner::wants_resharding(const Placement& placement, std::size_t servers) {
  const std::size_t copies = std::max(context_.config.job.cluster.ps_copies, 1U);
  if (servers <= placement.shards.size() * copies || record_writer_.record().ended ||
      plan_.limit.steps == 0) {
    before_resharding_.reset();
    return false;
  }
  if (!before_resharding_) before_resharding_ = checkpointer_.demand();
  if (!checkpointer_.is_met(*before_resharding_) || checkpointer_.is_publishing()) return false;
  // If the checkpoint could not be written, the newest may be old. Balance is not worth a rollback.
  if (checkpointer_.has_failed()) return false;
  events_.say(fmt::format("dealing the parameters to {}, from the checkpoint of step {}",
                          counted(servers, "server"), checkpointer_.newest()));
  return true;
}

void Planner::update_lanes(const Overview& overview) {
  std::vector<Incarnation> workers;
  for (const auto& [name, replica] : membership_.replicas()) {
    if (replica.can_train() && !replica.quarantined_at)
      workers.push_back(replica.identity.incarnation);
  }
  // An epoch that began before a resume keeps its own number of lanes.
  std::size_t lanes = lane_assignment_.owners().size();
  if (lanes == 0) lanes = context_.config.job.train.slices;
  if (overview.is_whole) lanes = overview.lead().progress->cursors.size();

  std::vector<Incarnation> owners =
      topology_.assign_lanes(plan_.placement, lane_assignment_.owners(), lanes, workers);
  if (owners != lane_assignment_.owners()) reassign_lanes(std::move(owners));

  const std::size_t worker_count = std::max<std::size_t>(workers.size(), replica_counts_.workers);
  const std::size_t slices = context_.config.job.train.slices;
  if (worker_count > slices && !std::exchange(has_named_spares_, true)) {
    events_.say(fmt::format(
        "a batch has {}, which leaves {}; a larger train.slices would put all "
        "{} workers to work",
        counted(slices, "slice"), counted(worker_count - slices, "spare worker"), worker_count));
  }
}

void Planner::reassign_lanes(std::vector<Incarnation> owners) {
  const auto can_keep = [&](const auto& entry) {
    const Replica* worker = membership_.find(entry.first);
    return worker != nullptr && worker->can_train() && !worker->quarantined_at;
  };
  // A group's lanes go with its view, and cannot wait.
  const bool can_wait = !topology_.workers_hold_state() &&
                        owners.size() == lane_assignment_.owners().size() &&
                        std::ranges::all_of(lane_assignment_.by_owner(), can_keep);
  if (can_wait && !reassignment_limiter_.grant(membership_.replicas().size(), context_.now()))
    return;
  is_changed_ = true;
  lane_assignment_ = LaneAssignment(std::move(owners));
}

void Planner::pick_teams() {
  std::set<std::string> serving_hosts;
  for (const ShardPlacement& shard : plan_.placement.shards) {
    if (const Replica* server = membership_.find(shard.primary)) {
      serving_hosts.insert(server->identity.host);
    }
  }
  std::map<Incarnation, TeamCandidate> candidates;
  for (const auto& [name, worker] : membership_.replicas()) {
    const Identity& identity = worker.identity;
    // Through shared memory a push costs less than a team's sum would.
    const bool pushes_to_other_hosts = serving_hosts.size() > serving_hosts.count(identity.host);
    if (!worker.can_train() || !worker.work.team || !pushes_to_other_hosts) continue;
    candidates[identity.incarnation] = {.index = name.index,
                                        .host = identity.host,
                                        .address = identity.address,
                                        .report = *worker.work.team};
  }
  plan_.teams = form_teams(plan_.teams, lane_assignment_.owners(), candidates,
                           static_cast<TeamId>(next_revision()));
}

std::vector<Candidate> Planner::candidates() const {
  if (!topology_.needs_servers()) return {};
  std::vector<Candidate> fit;
  std::vector<Candidate> quarantined;
  for (const auto& [name, server] : membership_.replicas()) {
    if (name.role != Role::ps || !server.is_present() || membership_.is_leaving(server)) continue;
    (server.quarantined_at ? quarantined : fit)
        .push_back({.holder = {.index = name.index,
                               .incarnation = server.identity.incarnation,
                               .address = server.identity.address},
                    .host = server.identity.host});
  }
  return fit.empty() ? quarantined : fit;
}

bool Planner::is_serving(const Holder& holder) const {
  const Replica* server = membership_.find(holder);
  if (server == nullptr) return false;
  return !server->quarantined_at ||
         std::ranges::count(candidates(), holder, &Candidate::holder) > 0;
}

std::size_t Planner::unseen(Role role) const {
  if (membership_.awake_for() > context_.config.timeout()) return 0;
  const std::size_t expected = role == Role::ps ? replica_counts_.servers : replica_counts_.workers;
  const std::size_t seen = std::ranges::count_if(
      membership_.replicas(), [&](const auto& entry) { return entry.first.role == role; });
  return expected - std::min(expected, seen);
}

bool Planner::expects_a_server() const {
  if (!topology_.needs_servers()) return false;
  const Instant now = context_.now();
  // A master that inherits a placement cannot tell a late server from one that was lost long ago.
  const bool is_early = plan_.placement.is_empty() || membership_.awake_for() < kTimeToGather;
  return (is_early && unseen(Role::ps) > 0) ||
         std::ranges::any_of(membership_.replicas(), [&](const auto& entry) {
           const Replica& server = entry.second;
           return entry.first.role == Role::ps &&
                  (server.is_present() ? !server.is_responsive(now)
                                       : membership_.is_coming_back(server, now));
         });
}

bool Planner::is_complete() const {
  const auto is_whole = [&](const ShardPlacement& shard) {
    return is_serving(shard.primary) && (!shard.follower || is_serving(*shard.follower));
  };
  const auto is_there = [&](const GroupMember& member) {
    return membership_.find(member.holder.incarnation) != nullptr;
  };
  return !proposal_ && !is_changed_ && !plan_.placement.is_empty() &&
         std::ranges::all_of(plan_.placement.group.members, is_there) &&
         std::ranges::all_of(plan_.placement.shards, is_whole) &&
         !lane_assignment_.has_unheld_lanes();
}

bool Planner::keeps_state_without(const ReplicaFilter& going) const {
  const MasterRecord& record = record_writer_.record();
  const auto stays = [&](const Holder& holder) {
    return is_serving(holder) && !going(*membership_.find(holder));
  };
  const auto keeps = [&](const GroupMember& member) {
    const Replica* worker = membership_.find(member.holder.incarnation);
    return member.has_state && worker != nullptr && !going(*worker);
  };
  const std::vector<GroupMember>& members = record.placement.group.members;
  return drop_lost_copies(record.placement, record.backed, stays).has_value() &&
         (members.empty() || std::ranges::any_of(members, keeps));
}

const Replica* Planner::late_member(const Overview& overview) const {
  if (plan_.placement.group.members.empty()) return nullptr;
  const bool waits_for_servers =
      overview.is_whole && (overview.shards.back()->progress->step > overview.step() ||
                            overview.shards.back()->waits_for_norm);
  return waits_for_servers ? nullptr : slowest_member(plan_.placement, membership_);
}

std::size_t Planner::replacements_for(ReplicaName name) const {
  // A worker evaluates if the evaluator cannot.
  const Role role = name.role == Role::ps ? Role::ps : Role::worker;
  return unseen(role) + std::ranges::count_if(membership_.replicas(), [&](const auto& entry) {
           return entry.first.role == role && entry.first != name &&
                  entry.second.work.bad_input.empty() &&
                  (entry.second.is_present() ||
                   membership_.is_coming_back(entry.second, context_.now()));
         });
}

std::optional<std::string> Planner::waiting_for(const Overview& overview) const {
  if (proposal_ && !record_writer_.error().empty()) return "the disk: " + record_writer_.error();
  bool has_worker = false;
  bool awaits_holder = false;
  for (const auto& [name, replica] : membership_.replicas()) {
    has_worker |= name.role == Role::worker && replica.is_present();
    awaits_holder |= replica.is_presumed && replica.is_present();
    const bool holds_state =
        name.role == Role::ps
            ? topology_.needs_servers()
            : plan_.placement.group.rank_of(replica.identity.incarnation).has_value();
    if (!holds_state || replica.is_responsive(context_.now())) continue;
    if (replica.is_present()) return describe(replica.identity) + ", which does not answer";
    if (!overview.is_whole && membership_.is_coming_back(replica, context_.now())) {
      return describe(replica.identity) + " to start again";
    }
  }
  const char* any_worker = has_worker ? "a worker to open its data" : "a worker to join";
  if (!overview.is_whole) {
    if (awaits_holder) return "the replicas to call the new master";
    if (topology_.needs_servers() && candidates().empty()) return "a parameter server to join";
    if (topology_.needs_servers() && unseen(Role::ps) > 0)
      return counted(unseen(Role::ps), "more parameter server");
    if (topology_.workers_hold_state() && !keeps_state()) {
      return unseen(Role::worker) > 0 ? counted(unseen(Role::worker), "more worker") : any_worker;
    }
    if (const Replica* member = late_member(overview);
        member != nullptr && !member->work.group.is_whole) {
      return describe(member->identity) + " to take up the weights";
    }
    return fmt::format("the servers to load step {}", record_writer_.record().placement.origin);
  }
  if (std::ranges::any_of(overview.shards, &ShardReport::waits_for_disk)) {
    return "a checkpoint's rows to be written";
  }
  if (lane_assignment_.has_unheld_lanes()) return any_worker;
  const std::optional<LaneId> lane = overview.last->late_lane;
  if (!lane && overview.last->waits_for_norm) {
    return fmt::format("a worker to pass on the gradient's norm for step {}", overview.step() + 1);
  }
  if (!lane) return std::nullopt;
  const Replica* member = late_member(overview);
  const Replica* worker =
      member != nullptr ? member : membership_.find(lane_assignment_.owner_of(*lane));
  if (worker == nullptr) return std::nullopt;
  const std::string& file = worker->work.reading;
  return fmt::format("{} of step {} from {}{}",
                     member != nullptr ? "the gradient" : fmt::format("slice {}", index_of(*lane)),
                     overview.step() + 1, describe(worker->identity),
                     file.empty() ? "" : ", which is reading " + file);
}

}  // namespace holdfast
