#include "fault/group.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <set>
#include <tuple>

#include "fault/lanes.h"

namespace holdfast {
namespace {

/// A relay is a thread of the supervisor, and stands still with it.
constexpr Duration kLongestSilence = 5 * kHeartbeat;

struct GroupCandidate {
  const Replica* worker = nullptr;
  bool has_state = false;
  bool is_fit = false;
  /// The worker is not already taking the whole state at once.
  bool may_catch_up = false;
};

bool can_join(const Replica& worker, Instant now) {
  return worker.can_train() && worker.is_responsive(now);
}

bool can_relay(const Replica& worker, const Membership& membership, Instant now) {
  const KnownSupervisor* supervisor = membership.supervisor_of(worker);
  return worker.work.group.has_relay && supervisor != nullptr &&
         now - supervisor->heard < kLongestSilence;
}

// Neither MPI nor NCCL encrypts, so they leave a host only if the job lets them.
void choose_transports(std::span<const GroupCandidate> members, const Membership& membership,
                       const GroupRules& rules, Instant now, WorkerGroup& group) {
  std::set<std::string> hosts;
  std::set<std::string> gpus;
  bool have_relays = rules.may_use_mpi;
  for (const GroupCandidate& member : members) {
    hosts.insert(member.worker->identity.host);
    if (const std::string& gpu = member.worker->work.group.gpu; !gpu.empty()) gpus.insert(gpu);
    have_relays &= can_relay(*member.worker, membership, now);
  }
  if (members.size() < 2 || (hosts.size() > 1 && rules.cluster.encrypt)) return;
  group.is_relayed = have_relays && (hosts.size() > 1 || rules.cluster.transport == Transport::mpi);
  group.uses_nccl = rules.cluster.nccl && gpus.size() == members.size();
}

/// A group of the fit candidates. If none of them has the state, the unfit ones that have it stay
/// too.
WorkerGroup choose(std::vector<GroupCandidate> candidates, const Membership& membership,
                   const GroupRules& rules, Instant now) {
  const bool is_safe = std::ranges::any_of(
      candidates, [](const GroupCandidate& one) { return one.is_fit && one.has_state; });
  std::erase_if(candidates, [&](const GroupCandidate& one) {
    return !one.is_fit && (is_safe || !one.has_state);
  });
  WorkerGroup group;
  for (const GroupCandidate& candidate : candidates) {
    const Identity& identity = candidate.worker->identity;
    // Catching up takes steps, which only a fit member with the state can make.
    group.members.push_back({.holder = {.index = identity.name->index,
                                        .incarnation = identity.incarnation,
                                        .address = identity.address},
                             .has_state = candidate.has_state,
                             .is_catching_up = !candidate.has_state && candidate.may_catch_up &&
                                               is_safe && rules.pieces_of_state > 1});
  }
  // Members that catch up come last, and each kind keeps its order.
  std::vector<GroupMember> newcomers;
  std::ranges::copy_if(group.members, std::back_inserter(newcomers), &GroupMember::is_catching_up);
  std::erase_if(group.members, std::mem_fn(&GroupMember::is_catching_up));
  group.members.insert(group.members.end(), newcomers.begin(), newcomers.end());
  choose_transports(candidates, membership, rules, now, group);
  return group;
}

bool has_same_members(const WorkerGroup& one, const WorkerGroup& other) {
  const auto place = [](const GroupMember& member) {
    return std::tie(member.holder, member.is_catching_up);
  };
  return std::ranges::equal(one.members, other.members, std::equal_to(), place, place);
}

}  // namespace

WorkerGroup first_group(const Membership& membership, const GroupRules& rules, Instant now) {
  std::vector<GroupCandidate> candidates;
  for (const auto& [name, worker] : membership.replicas()) {
    if (!can_join(worker, now)) continue;
    candidates.push_back({.worker = &worker, .has_state = true, .is_fit = !worker.quarantined_at});
  }
  return choose(std::move(candidates), membership, rules, now);
}

std::optional<WorkerGroup> regroup(const Placement& before, const Membership& membership,
                                   const GroupRules& rules, Instant now) {
  const bool is_whole = std::ranges::any_of(membership.replicas(), [&](const auto& entry) {
    return entry.second.work.view == before.view && entry.second.work.group.is_whole;
  });
  std::vector<GroupCandidate> candidates;
  for (const auto& [name, worker] : membership.replicas()) {
    // A member need not have called a new master yet.
    const std::optional<std::size_t> rank = before.group.rank_of(worker.identity.incarnation);
    if (rank ? !worker.is_present() : !can_join(worker, now)) continue;
    const GroupMember member = rank ? before.group.members[*rank] : GroupMember{};
    const bool has_caught_up = worker.work.view == before.view && worker.work.group.has_caught_up;
    candidates.push_back({.worker = &worker,
                          .has_state = member.has_state ||
                                       (member.is_catching_up ? has_caught_up : rank && is_whole),
                          .is_fit = !worker.quarantined_at && worker.work.bad_input.empty(),
                          .may_catch_up = !rank || member.is_catching_up});
  }
  if (std::ranges::none_of(candidates, &GroupCandidate::has_state)) return std::nullopt;

  WorkerGroup group = choose(std::move(candidates), membership, rules, now);
  if (membership.awake_for() < kLongestSilence && has_same_members(group, before.group)) {
    group.is_relayed = before.group.is_relayed && rules.may_use_mpi;
    group.uses_nccl = before.group.uses_nccl;
  }
  return group;
}

bool is_same_view(const WorkerGroup& one, const WorkerGroup& other) {
  return one.is_relayed == other.is_relayed && one.uses_nccl == other.uses_nccl &&
         has_same_members(one, other);
}

std::vector<Incarnation> lanes_of_group(const WorkerGroup& group, std::size_t lanes) {
  std::vector<Incarnation> workers;
  workers.reserve(group.members.size());
  for (const GroupMember& member : group.members) {
    if (!member.is_catching_up) workers.push_back(member.holder.incarnation);
  }
  return deal_lanes({}, lanes, workers);
}

const Replica* slowest_member(const Placement& placement, const Membership& membership) {
  const auto mark = [&](const Replica& worker) {
    const WorkerReport& work = worker.work;
    return std::tuple(work.view == placement.view ? work.group.rounds : 0, -work.busy_for);
  };
  const Replica* slowest = nullptr;
  for (const GroupMember& member : placement.group.members) {
    const Replica* worker = membership.find(member.holder.incarnation);
    if (worker != nullptr && (slowest == nullptr || mark(*worker) <= mark(*slowest))) {
      slowest = worker;
    }
  }
  return slowest;
}

const Replica* find_failed(const Placement& placement, const Membership& membership,
                           bool GroupReport::* failure) {
  for (const auto& [name, worker] : membership.replicas()) {
    if (worker.work.view == placement.view && worker.work.group.*failure) return &worker;
  }
  return nullptr;
}

}  // namespace holdfast
