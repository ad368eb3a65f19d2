#pragma once

#include <optional>
#include <string>

#include "fault/overview.h"

namespace holdfast {

/// A server whose tables have reached their memory limit.
struct FullServer {
  /// The problem and its remedy, for the user.
  std::string message;
  /// The server could not even load its checkpoint, so there is nothing to save.
  bool is_loading = false;
};

std::optional<FullServer> find_full_server(const Membership& membership);

/// The memory of the tables of the largest shard that any server has told of.
std::uint64_t largest_shard_bytes(const Membership& membership);

/// The version at which training can stand still soonest: shards that lag may catch up with it.
Step nearest_standstill(const Overview& overview);

}  // namespace holdfast
