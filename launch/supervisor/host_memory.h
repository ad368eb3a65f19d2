#pragma once

#include <cstdint>

namespace holdfast {

/// The total memory of this host, or of this process's cgroup if that is less.
std::uint64_t memory_here();

/// How much more this process can take before its host or its cgroup has nearly none left.
std::uint64_t memory_to_spare();

/// How many processes of this process's cgroup the kernel has killed for lack of memory.
std::uint64_t oom_kills_here();

/// Whether this host or this cgroup has nearly no memory left, and tables of `bytes` are more than
/// a trifle. Other jobs, and other tasks of this one, take memory that no limit has allowed for.
bool tables_crowd_memory(std::uint64_t bytes);

}  // namespace holdfast
