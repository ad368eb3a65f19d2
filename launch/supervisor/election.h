#pragma once

#include <functional>
#include <optional>

#include "core/protocol/actor.h"
#include "core/storage/lease_watch.h"
#include "launch/supervisor/run_info.h"

namespace holdfast {

struct ElectionOptions {
  /// This supervisor as a holder. It has a term only if the supervisor has begun the run, and
  /// is then written at the first tick.
  Lease lease;
  bool may_stand = true;
  /// How much longer than others it waits, because they would make better leaders.
  Duration deference{};
  std::uint64_t key_mark = 0;
};

/// A supervisor's part in leadership. It renews the lease that it holds. Without one, it claims the
/// next term once the master is silent and the lease has lapsed or is on offer. A renewal that
/// fails ends nothing: only a later term does. For the node's thread; all I/O is in the background.
class Election {
 public:
  struct Owner {
    /// Where its master would listen. Throws Error.
    std::function<Address()> listen;
    std::function<void(const Lease& before, const RunInfo& run)> on_elected;
    std::function<void(const Lease& later)> on_deposed;
    std::function<void(const std::exception_ptr&)> on_error;
  };

  /// `store` must outlive the context's runtime.
  Election(Context& context, LeaseStore& store, ElectionOptions options, Owner owner);

  void on_tick();
  void on_heartbeat(const Heartbeat& heartbeat);
  /// Takes a lease that was read while the master was silent.
  void on_lease(const Lease& lease, Instant asked);
  /// Claims no more terms.
  void withdraw() { options_.may_stand = false; }

  bool leads() const { return leads_; }
  /// The lease that it holds, or last held.
  const Lease& lease() const { return options_.lease; }

 private:
  bool is_free(const Lease& lease) const;
  void stand(const Lease& before);
  void depose(const Lease& later);

  Context& context_;
  LeaseStore& store_;
  ElectionOptions options_;
  Owner owner_;
  bool leads_;
  /// Only a process that a master has admitted can know that the run is its own.
  bool has_been_admitted_ = false;
  /// Its offer was taken and it has heard no master since, so it is the one that is cut off.
  bool has_yielded_ = false;
  /// A renewal or a claim is under way.
  bool is_busy_ = false;
  Instant next_renewal_;
  /// Covers the present silence of the master.
  std::optional<LeaseWatch> watch_;
};

}  // namespace holdfast
