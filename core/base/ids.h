#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace holdfast {

/// A count of optimizer updates. The weights after `t` of them are version `t`.
using Step = std::uint64_t;

/// A stream of examples. Slice `i` of every step comes from lane `i`.
enum class LaneId : std::uint32_t {};

/// A run of parameter blocks that is placed on servers as a whole.
enum class ShardId : std::uint32_t {};

/// Identifies one process, and is drawn at random. A restarted replica has a new one.
enum class Incarnation : std::uint64_t { none = 0 };

constexpr std::size_t index_of(LaneId lane) { return static_cast<std::size_t>(lane); }
constexpr std::size_t index_of(ShardId shard) { return static_cast<std::size_t>(shard); }
constexpr LaneId lane_at(std::size_t index) { return static_cast<LaneId>(index); }
constexpr ShardId shard_at(std::size_t index) { return static_cast<ShardId>(index); }

enum class Role : std::uint8_t { master, ps, worker, evaluator };

std::string_view to_string(Role role);
std::optional<Role> parse_role(std::string_view name);

/// What users call a replica. It outlives restarts.
struct ReplicaName {
  Role role = Role::worker;
  std::uint32_t index = 0;

  auto operator<=>(const ReplicaName&) const = default;
};

/// "worker 3", "ps 0", "master".
std::string to_string(ReplicaName name);

}  // namespace holdfast
