#pragma once

#include <memory>
#include <optional>
#include <span>

#include "core/job/cluster_spec.h"
#include "core/storage/held_lease.h"
#include "core/storage/model_directory.h"
#include "launch/supervisor/assignment.h"
#include "launch/supervisor/chief_lease.h"
#include "launch/supervisor/claim.h"
#include "launch/supervisor/key_exchange.h"
#include "launch/supervisor/ports.h"
#include "launch/supervisor/replica_start.h"
#include "launch/supervisor/supervisor.h"

namespace holdfast {

/// A job that its provider has checked on this host: all that a supervisor needs to run it.
struct PreparedJob {
  Recipe recipe;
  std::shared_ptr<const Provider> provider;
  /// Leads to `run_replica` with the same provider.
  ReplicaStart replica_start;
  /// Called, if it is set, when this supervisor has the model directory to begin a run in.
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
  void prepare_as_rank(const Address& master, const JobKey& key,
                       const std::optional<std::string>& page);
  /// Writes to the model directory, and returns a number that is the same for all who share it.
  /// Throws InputError.
  std::uint64_t probe_directory();

  const Address& master() const { return assignment_.master; }
  const JobKey& key() const { return assignment_.key; }

  /// Supervises the replicas until this part is over. If there are `worker_ranks`, MPI is
  /// initialized, and the workers all-reduce over it.
  End serve(std::span<const int> worker_ranks = {});

 private:
  /// Nothing if this supervisor is to join the lease's holder instead.
  std::optional<ChiefLease> take_directory(std::optional<Step> from_step);
  std::optional<End> prepare_as_chief(const ChiefLease& claimed, std::optional<Step> from_step,
                                      const std::optional<Address>& page);
  std::optional<End> find_master(bool accepts_finished);
  End report_finished(const DirectoryState& state);
  /// Returns the key of the last run if `may_have_survivors` and one of them gives it.
  JobKey key_for_new_run(bool may_have_survivors);
  void use_key(const JobKey& key, bool is_exchanged);
  /// From now on this part of the job writes only while the directory is the one that it began in.
  void fence_directory();
  void listen(const std::optional<Address>& page);
  bool has_role(Role role) const;
  /// Whether this host's launcher restarts a task by itself, while the others go on.
  static bool others_may_survive();

  PreparedJob job_;
  ClusterSpec spec_;
  Console& console_;
  std::unique_ptr<ModelDirectory> store_;
  std::unique_ptr<LeaseStore> leases_;
  Assignment assignment_;
  SupervisorOptions options_;
  /// Set from a chief's claim until its supervisor runs.
  std::optional<HeldLease> lease_;
  std::optional<Ports> ports_;
};

/// Writes a file and removes it. Throws Error.
void probe_writing(Store& store);

}  // namespace holdfast
