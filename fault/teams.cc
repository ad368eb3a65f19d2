#include "fault/teams.h"

#include <algorithm>

#include "core/params/tree.h"

namespace holdfast {
namespace {

using Candidates = std::map<Incarnation, TeamCandidate>;

/// Finds the teams of one assignment of the lanes.
class TeamFinder {
 public:
  TeamFinder(std::span<const Incarnation> owners, const Candidates& candidates)
      : owners_(owners), candidates_(candidates) {
    for (const Incarnation owner : owners) ++lanes_[owner];
  }

  std::vector<Team> find() {
    keep(gather({.count = static_cast<std::uint32_t>(owners_.size())}));
    return std::move(teams_);
  }

 private:
  /// The owners of `node`, if they are candidates of one host whose lanes are each one subtree of
  /// it. Otherwise none, and the teams within `node` are kept.
  std::vector<Teammate> gather(Subtree node) {
    const Incarnation worker = owners_[node.first];
    if (std::ranges::count(owners_.subspan(node.first, node.count), worker) == node.count) {
      const auto found = candidates_.find(worker);
      if (found == candidates_.end() || lanes_[worker] != node.count) return {};
      return {{.worker = worker,
               .index = found->second.index,
               .address = found->second.address,
               .first_lane = node.first,
               .lanes = node.count}};
    }
    std::vector<Teammate> left = gather(node.left());
    std::vector<Teammate> right = gather(node.right());
    if (!left.empty() && !right.empty() && host_of(left) == host_of(right)) {
      left.insert(left.end(), right.begin(), right.end());
      return left;
    }
    keep(std::move(left));
    keep(std::move(right));
    return {};
  }

  const std::string& host_of(std::span<const Teammate> members) const {
    return candidates_.at(members.front().worker).host;
  }

  void keep(std::vector<Teammate> members) {
    if (members.size() > 1) teams_.push_back({.members = std::move(members)});
  }

  std::span<const Incarnation> owners_;
  const Candidates& candidates_;
  std::map<Incarnation, std::size_t> lanes_;
  std::vector<Team> teams_;
};

bool has_failed(const Team& team, const Candidates& candidates) {
  return std::ranges::any_of(team.members, [&](const Teammate& member) {
    return candidates.at(member.worker).report.failed == team.id;
  });
}

}  // namespace

std::vector<Team> form_teams(std::span<const Team> before, std::span<const Incarnation> lane_owners,
                             const Candidates& candidates, TeamId fresh) {
  if (candidates.empty() || lane_owners.empty()) return {};
  std::vector<Team> teams = TeamFinder(lane_owners, candidates).find();
  std::ranges::sort(teams, {}, [](const Team& team) { return team.members.front().first_lane; });
  for (Team& team : teams) {
    const auto old = std::ranges::find(before, team.members, &Team::members);
    team.id = old != before.end() && !has_failed(*old, candidates) ? old->id : fresh;
  }
  return teams;
}

}  // namespace holdfast
