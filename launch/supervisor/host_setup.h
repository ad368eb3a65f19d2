#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "core/job/cluster_spec.h"
#include "core/net/listener.h"
#include "core/storage/model_directory.h"
#include "launch/supervisor/assignment.h"
#include "launch/supervisor/claim.h"
#include "launch/supervisor/replica_start.h"
#include "launch/supervisor/supervisor.h"
#include "report/page_port.h"

namespace holdfast {

/// A job that its provider has checked on this host: all that a supervisor needs to run it.
struct PreparedJob {
  Recipe recipe;
  std::shared_ptr<const Provider> provider;
  /// Leads to `run_replica` with the same provider.
  ReplicaStart replica_start;
  /// Called, if it is set, once this supervisor has the model directory as its chief.
  std::function<void(ModelDirectory&)> on_chief;

  /// The examples in an epoch; 0 if that is not known. `likely_train_examples` may be an estimate.
  std::uint64_t train_examples = 0;
  std::uint64_t likely_train_examples = 0;
  /// What each server of this host may spend on tables.
  std::uint64_t table_bytes = 0;
  DevicePlan devices;
  /// When this attempt began, in seconds since 1970.
  double began = 0;

  // What the chief prints first.
  std::string summary;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// One supervisor's part in a job, whichever launcher gave it: from taking its ports, and for the
/// chief the model directory, to its end.
class HostSetup {
 public:
  /// `console` must outlive the setup.
  HostSetup(PreparedJob job, std::string model_dir, ClusterSpec spec, Console& console);

  /// Takes the ports, and for the chief the directory, and finds the master. Returns an End if
  /// there turns out to be nothing to do. Throws InputError, and has then overwritten nothing.
  /// `page` is the value of --listen.
  std::optional<End> prepare(std::optional<Step> from_step,
                             const std::optional<std::string>& page = {});
  /// Instead of `prepare`, for a rank whose chief has told it the rest.
  void prepare_as_rank(const Address& master, const JobKey& key);
  /// Writes to the model directory, and returns a number that is the same for all who share it.
  /// Throws InputError.
  std::uint64_t probe_directory();

  const Address& master() const { return assignment_.master; }
  const JobKey& key() const { return assignment_.key; }

  /// Supervises the replicas until this part is over. If there are `worker_ranks`, MPI is
  /// initialized, and the workers all-reduce over it.
  End serve(std::span<const int> worker_ranks = {});

 private:
  bool take_directory();
  std::optional<End> prepare_as_chief(std::optional<Step> from_step,
                                      const std::optional<Address>& page);
  std::optional<End> find_master(bool accepts_finished);
  End report_finished(const DirectoryState& state);
  /// From now on this part of the job writes only while the directory is the one that it began in.
  void fence_directory();
  void listen();
  void reserve_page(const Address& wanted);
  bool has_role(Role role) const;
  /// Whether other supervisors' replicas could have kept all the state while this one was away.
  bool state_may_survive() const;

  PreparedJob job_;
  ClusterSpec spec_;
  Console& console_;
  std::unique_ptr<ModelDirectory> store_;
  Assignment assignment_;
  SupervisorOptions options_;
  std::unique_ptr<Lock> lock_;
  std::map<ReplicaName, Listener> listeners_;
  std::optional<PagePort> page_port_;
};

/// The job's key: from HOLDFAST_KEY or the model directory, and different for each directory.
/// Throws InputError if the directory cannot be written.
JobKey key_for(ModelDirectory& directory);

/// Writes a file and removes it. Throws Error.
void probe_writing(Store& store);

}  // namespace holdfast
