#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/address.h"
#include "core/base/ids.h"

namespace holdfast {

/// A replica that this process is to start.
struct Task {
  ReplicaName name;
  /// For a replica that listens: the address that the others are told. Port 0 means any free one,
  /// and an empty host means this host's own address.
  Address address;

  bool operator==(const Task&) const = default;
};

/// What every launcher comes down to: the cluster as one supervisor sees it.
struct ClusterSpec {
  std::vector<Task> tasks;
  /// Nothing if the launcher does not say: the master's address is then in the model directory.
  std::optional<Address> master;
  /// How many workers and servers the whole job starts with; 0 if the launcher does not say.
  std::uint32_t workers = 0;
  std::uint32_t servers = 0;
  /// The master's supervisor starts an evaluator if the job needs one, and numbers it after this
  /// many. TF_CONFIG need not list its own.
  std::uint32_t evaluators = 0;
  /// Another supervisor may have been given the master too (with Kubeflow's dynamic workers, the
  /// chief and worker 0 cannot see each other). The one that takes the model directory runs it, and
  /// the other goes on without.
  bool master_is_contested = false;
  /// What the launcher calls this host, if it says. A master that moves here is reached by it.
  std::string host;

  bool operator==(const ClusterSpec&) const = default;
};

struct TfConfig {
  /// Empty if the variable describes a local run.
  std::optional<ClusterSpec> cluster;
  std::optional<std::string> model_dir;
  /// The tuning trial that the task is part of.
  std::optional<std::string> trial;
  /// Where this task's worker would listen, if it has one.
  Address worker_address;
};

/// Reads the value of TF_CONFIG, or of another `variable` with its layout. The chief runs the
/// master and a worker, and `default_servers` servers if the cluster lists none. Throws InputError,
/// naming the part that is at fault.
TfConfig parse_tf_config(std::string_view json, std::uint32_t default_servers,
                         std::string_view variable = "TF_CONFIG");

}  // namespace holdfast
