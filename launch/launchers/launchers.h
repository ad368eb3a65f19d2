#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/job/cluster_spec.h"
#include "core/job/job.h"

// From what each launcher says to a cluster spec. These functions do no I/O, and throw InputError
// for a cluster that could not run the job.

namespace holdfast {

/// The flags that shape a cluster.
struct ClusterFlags {
  std::optional<std::uint32_t> workers;
  std::optional<std::uint32_t> servers;
  std::optional<Role> role;
};

/// One supervisor with every role, or with `--role master` that one alone, on `host`.
ClusterSpec local_cluster(const Job& job, const ClusterFlags& flags, std::uint32_t cores,
                          const std::string& host);

inline constexpr std::string_view kWorkersUnderMpirun =
    "--workers is for a local job; under mpirun, -np counts them";

/// What an MPI rank tells the others.
struct Rank {
  std::string host;
  std::optional<Role> role;
};

/// The rank that hosts the master; nothing if all have other roles, and so join a running job.
std::optional<std::size_t> chief_among(std::span<const Rank> ranks);

/// The spec of rank `own`, less the master's address. `ranks` must have a chief.
ClusterSpec rank_cluster(const Job& job, const ClusterFlags& flags, std::span<const Rank> ranks,
                         std::size_t own);

/// As `rank_cluster`, with the tasks of all the ranks on the host of `own`.
ClusterSpec host_cluster(const Job& job, const ClusterFlags& flags, std::span<const Rank> ranks,
                         std::size_t own);

/// All that a supervisor knows if its launcher only numbers its tasks, as srun and torchrun do.
struct TaskNumber {
  std::uint32_t task = 0;
  std::uint32_t tasks = 1;
  std::uint32_t host = 0;
  std::uint32_t hosts = 1;
  bool is_first_on_host = true;
  /// The task has a host's cores to itself, and so has as many workers as a local job would.
  bool fills_host = false;
};

/// The number of task `own`, given each task's host.
TaskNumber place_among(std::span<const std::string> hosts, std::size_t own);

/// Task 0 has the master, which the others find through the model directory, and the first task of
/// each host has that host's servers. `host` is this one's name.
ClusterSpec numbered_cluster(const Job& job, const ClusterFlags& flags, const TaskNumber& own,
                             std::uint32_t cores, const std::string& host);

/// Applies the flags to what TF_CONFIG says.
ClusterSpec configured_cluster(const Job& job, const ClusterFlags& flags, ClusterSpec spec);

/// The cluster that `tf_config` describes, or else a local one. It settles the job's strategy.
ClusterSpec settle_cluster(Job& job, const ClusterFlags& flags, std::string_view tf_config,
                           std::uint32_t cores, const std::string& host);

}  // namespace holdfast
