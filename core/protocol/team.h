#pragma once

#include <cstdint>
#include <vector>

#include "core/base/address.h"
#include "core/base/ids.h"

// The workers of one host add their gradients, and one of them pushes the sum as a node of the
// tree. docs/architecture.md has the rules.

namespace holdfast {

/// The revision of the plan that first had the team. A team lasts no longer than its view.
enum class TeamId : std::uint64_t { none = 0 };

struct Teammate {
  Incarnation worker = Incarnation::none;
  std::uint32_t index = 0;
  Address address;
  /// All the member's lanes, which are one subtree.
  std::uint32_t first_lane = 0;
  std::uint32_t lanes = 0;

  bool operator==(const Teammate&) const = default;
};

struct Team {
  TeamId id = TeamId::none;
  /// In the order of their lanes, which make up one subtree. The first pushes the sum.
  std::vector<Teammate> members;

  bool operator==(const Team&) const = default;
};

/// From a worker that can be in a team.
struct TeamReport {
  /// The last team that has failed for the worker.
  TeamId failed = TeamId::none;

  bool operator==(const TeamReport&) const = default;
};

}  // namespace holdfast
