#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/storage/model_directory.h"
#include "report/status.h"

// A running job's status is stale if the master has stopped renewing it.

namespace holdfast {

/// More than twice the time between two writes, in a bucket too.
inline constexpr Duration kStaleAfter = std::chrono::seconds(3);

struct ObservedStatus {
  Status status;
  /// Its age, if it is stale.
  std::optional<Duration> stale_for;
};

/// Writes control/status.json, with the time by the master's clock. Throws Error.
void write_dated_status(Store& store, const Status& status, double unix_time);

/// The age of control/status.json, if it is stale. The master's clock may differ from this host's,
/// so a file that looks old is watched for 1.5 s, and is stale only if it stays the same.
std::optional<Duration> find_staleness(const Store& store,
                                       const std::function<void(Duration)>& sleep);

/// Joins `status_of` and `find_staleness`, and throws as the former does.
ObservedStatus observe_status(const ModelDirectory& directory);

std::string to_json(const ObservedStatus& observed);
std::string to_text(const ObservedStatus& observed);

}  // namespace holdfast
