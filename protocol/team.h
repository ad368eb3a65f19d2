#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/ids.h"

// The workers of one host add their gradients with NCCL, and one of them pushes the sum as a node
// of the tree. docs/gpu.md has the rules.

namespace holdfast {

/// The revision of the plan that first had the team.
enum class TeamId : std::uint64_t { none = 0 };

struct Teammate {
  Incarnation worker = Incarnation::none;
  std::uint32_t index = 0;
  /// All that it holds: one subtree.
  std::uint32_t first_lane = 0;
  std::uint32_t lanes = 0;

  bool operator==(const Teammate&) const = default;
};

struct Team {
  TeamId id = TeamId::none;
  /// In the order of their lanes, which make up one subtree. The first is the captain.
  std::vector<Teammate> members;
  /// Where they meet; empty until the captain has made it.
  std::vector<std::byte> ticket;

  bool operator==(const Team&) const = default;
};

/// From a worker that can be in a team.
struct TeamReport {
  /// Its ordinal on the host. NCCL refuses two members on one.
  std::uint32_t gpu = 0;
  /// The team that the rest is about.
  TeamId team = TeamId::none;
  /// From its captain.
  std::vector<std::byte> ticket;
  bool has_failed = false;

  bool operator==(const TeamReport&) const = default;
};

}  // namespace holdfast
