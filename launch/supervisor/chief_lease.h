#pragma once

#include <functional>
#include <optional>

#include "core/base/error.h"
#include "core/storage/lease_watch.h"
#include "report/console.h"

namespace holdfast {

class DirectoryInUse : public InputError {
 public:
  using InputError::InputError;
};

struct ChiefLease {
  Lease own;
  /// How many supervisors the lease before it counted.
  std::uint32_t earlier_supervisors = 0;
};

/// Whether the job that holds `lease` is running, or nothing until `watch`, which has just seen
/// that lease, can tell. Throws Error.
std::optional<bool> is_job_alive(const Store& store, const Lease& lease, const LeaseWatch& watch);

/// Claims a term in which to begin a run, as `holder`. It blocks while it cannot tell whether the
/// last holder or a successor is alive. Returns nothing if that is, and `joins` its lease. Throws
/// DirectoryInUse if it stays alive otherwise, and Error.
std::optional<ChiefLease> claim_as_chief(LeaseStore& store, Lease holder,
                                         const std::function<bool(const Lease&)>& joins,
                                         Console& console);

}  // namespace holdfast
