#include "fault/teams.h"

#include <algorithm>
#include <set>

#include "params/tree.h"

namespace holdfast {
namespace {

using Candidates = std::map<Incarnation, TeamCandidate>;

/// Appends the owners of `node`. False unless each is a candidate whose lanes are one subtree of
/// it.
bool gather(Subtree node, std::span<const Incarnation> owners, const Candidates& candidates,
            std::vector<Teammate>& members) {
  const Incarnation worker = owners[node.first];
  if (std::ranges::count(owners.subspan(node.first, node.count), worker) != node.count) {
    return gather(node.left(), owners, candidates, members) &&
           gather(node.right(), owners, candidates, members);
  }
  if (!candidates.contains(worker) || std::ranges::count(owners, worker) != node.count)
    return false;
  members.push_back({.worker = worker,
                     .index = candidates.at(worker).index,
                     .first_lane = node.first,
                     .lanes = node.count});
  return true;
}

bool can_meet(std::span<const Teammate> members, const Candidates& candidates) {
  std::set<std::string> hosts;
  std::set<std::uint32_t> gpus;
  for (const Teammate& member : members) {
    hosts.insert(candidates.at(member.worker).host);
    gpus.insert(candidates.at(member.worker).report.gpu);
  }
  return hosts.size() == 1 && gpus.size() == members.size();
}

void find_teams(Subtree node, std::span<const Incarnation> owners, const Candidates& candidates,
                std::vector<Team>& teams) {
  if (node.count < 2) return;
  std::vector<Teammate> members;
  if (gather(node, owners, candidates, members) && can_meet(members, candidates)) {
    if (members.size() > 1) teams.push_back({.members = std::move(members)});
    return;
  }
  find_teams(node.left(), owners, candidates, teams);
  find_teams(node.right(), owners, candidates, teams);
}

bool has_failed(const Team& team, const Candidates& candidates) {
  return std::ranges::any_of(team.members, [&](const Teammate& member) {
    const TeamReport& report = candidates.at(member.worker).report;
    return report.team == team.id && report.has_failed;
  });
}

}  // namespace

std::vector<Team> form_teams(std::span<const Team> before, std::span<const Incarnation> lane_owners,
                             const Candidates& candidates, TeamId fresh) {
  std::vector<Team> teams;
  if (candidates.empty()) return teams;
  find_teams({.count = static_cast<std::uint32_t>(lane_owners.size())}, lane_owners, candidates,
             teams);
  for (Team& team : teams) {
    const auto old = std::ranges::find(before, team.members, &Team::members);
    team.id = old != before.end() && !has_failed(*old, candidates) ? old->id : fresh;
    const TeamReport& captain = candidates.at(team.members.front().worker).report;
    if (captain.team == team.id) team.ticket = captain.ticket;
  }
  return teams;
}

}  // namespace holdfast
