#include "fault/group.h"

#include <algorithm>
#include <tuple>

#include "fault/lanes.h"

namespace holdfast {
namespace {

/// A relay is a thread of the supervisor, and stands still with it.
constexpr Duration kLongestSilence = 5 * kHeartbeat;

struct Applicant {
  const Replica* worker = nullptr;
  bool has_state = false;
  bool is_fit = false;
};

bool can_join(const Replica& worker, Instant now) {
  return worker.can_train() && worker.is_responsive(now);
}

bool can_relay(const Replica& worker, const Membership& membership, Instant now) {
  const KnownSupervisor* supervisor = membership.supervisor_of(worker);
  return worker.work.group.has_relay && supervisor != nullptr &&
         now - supervisor->heard < kLongestSilence;
}

/// The fit, and the unfit with the state too if none of those has it.
WorkerGroup choose(std::vector<Applicant> applicants, const Membership& membership, Instant now) {
  const bool is_safe = std::ranges::any_of(
      applicants, [](const Applicant& one) { return one.is_fit && one.has_state; });
  std::erase_if(applicants,
                [&](const Applicant& one) { return !one.is_fit && (is_safe || !one.has_state); });
  WorkerGroup group{.is_relayed = applicants.size() > 1};
  for (const Applicant& applicant : applicants) {
    const Identity& identity = applicant.worker->identity;
    group.members.push_back({.holder = {.index = identity.name->index,
                                        .incarnation = identity.incarnation,
                                        .address = identity.address},
                             .has_state = applicant.has_state});
    group.is_relayed &= can_relay(*applicant.worker, membership, now);
  }
  return group;
}

bool has_same_members(const WorkerGroup& one, const WorkerGroup& other) {
  return std::ranges::equal(one.members, other.members, {}, &GroupMember::holder,
                            &GroupMember::holder);
}

}  // namespace

WorkerGroup found_group(const Membership& membership, Instant now) {
  std::vector<Applicant> applicants;
  for (const auto& [name, worker] : membership.replicas()) {
    if (!can_join(worker, now)) continue;
    applicants.push_back({.worker = &worker, .has_state = true, .is_fit = !worker.benched_at});
  }
  return choose(std::move(applicants), membership, now);
}

std::optional<WorkerGroup> regroup(const Placement& before, const Membership& membership,
                                   Instant now) {
  const bool is_whole = std::ranges::any_of(membership.replicas(), [&](const auto& entry) {
    return entry.second.work.view == before.view && entry.second.work.group.is_whole;
  });
  std::vector<Applicant> applicants;
  for (const auto& [name, worker] : membership.replicas()) {
    // A member need not have called a new master yet.
    const std::optional<std::size_t> rank = before.group.rank_of(worker.identity.incarnation);
    if (rank ? !worker.is_present() : !can_join(worker, now)) continue;
    applicants.push_back({.worker = &worker,
                          .has_state = rank && (is_whole || before.group.members[*rank].has_state),
                          .is_fit = !worker.benched_at && worker.work.bad_input.empty()});
  }
  if (std::ranges::none_of(applicants, &Applicant::has_state)) return std::nullopt;

  WorkerGroup group = choose(std::move(applicants), membership, now);
  if (membership.awake_for() < kLongestSilence && has_same_members(group, before.group)) {
    group.is_relayed = before.group.is_relayed;
  }
  return group;
}

bool is_same_view(const WorkerGroup& one, const WorkerGroup& other) {
  return one.is_relayed == other.is_relayed && has_same_members(one, other);
}

std::vector<Incarnation> lanes_of_group(const WorkerGroup& group, std::size_t lanes) {
  std::vector<Incarnation> workers;
  workers.reserve(group.members.size());
  for (const GroupMember& member : group.members) workers.push_back(member.holder.incarnation);
  return deal_lanes({}, lanes, workers);
}

const Replica* slowest_member(const Placement& placement, const Membership& membership) {
  const auto headway = [&](const Replica& worker) {
    const WorkerReport& work = worker.work;
    return std::tuple(work.view == placement.view ? work.group.rounds : 0, -work.busy_for);
  };
  const Replica* slowest = nullptr;
  for (const GroupMember& member : placement.group.members) {
    const Replica* worker = membership.find(member.holder.incarnation);
    if (worker != nullptr && (slowest == nullptr || headway(*worker) <= headway(*slowest))) {
      slowest = worker;
    }
  }
  return slowest;
}

const Replica* find_failed_relay(const Placement& placement, const Membership& membership) {
  for (const auto& [name, worker] : membership.replicas()) {
    if (worker.work.view == placement.view && worker.work.group.relay_has_failed) return &worker;
  }
  return nullptr;
}

}  // namespace holdfast
