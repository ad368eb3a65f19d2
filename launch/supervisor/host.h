#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What a process can learn of where it runs.

namespace holdfast {

/// This build's executable, even if its file has been replaced since it started.
inline constexpr std::string_view kThisProgram = "/proc/self/exe";

inline constexpr std::string_view kLoopback = "127.0.0.1";

/// Nothing if the variable is unset or empty.
std::optional<std::string> environment(const char* name);

inline constexpr const char* kRankVariable = "OMPI_COMM_WORLD_RANK";

inline bool is_under_torchrun() {
  return environment("GROUP_RANK") && environment("RANK") && environment("WORLD_SIZE");
}

/// False for the children of a torchrun that mpirun has started, which are not its ranks.
inline bool is_under_mpirun() { return environment(kRankVariable) && !is_under_torchrun(); }

/// The name by which other hosts reach this one: HOLDFAST_HOST, or else the host name.
std::string own_host();

/// How many processors this process may run on, or its cgroup's CPU quota if that is less.
std::uint32_t usable_cores();

}  // namespace holdfast
