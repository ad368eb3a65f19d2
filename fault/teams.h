#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/protocol/team.h"

namespace holdfast {

/// A worker that can be in a team.
struct TeamCandidate {
  std::uint32_t index = 0;
  std::string host;
  Address address;
  TeamReport report;
};

/// One team for each largest subtree of the lanes that is shared by candidates of one host, each
/// with a subtree of its own. A team of `before` lasts while it has the same
/// members and lanes and none of them says that it has failed; new ones are called `fresh`.
std::vector<Team> form_teams(std::span<const Team> before, std::span<const Incarnation> lane_owners,
                             const std::map<Incarnation, TeamCandidate>& candidates, TeamId fresh);

}  // namespace holdfast
