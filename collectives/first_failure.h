#pragma once

#include <mutex>
#include <optional>

#include "collectives/communicator.h"

namespace holdfast {

/// What ended a group. Later failures only follow from it, and are dropped. For any thread.
class FirstFailure {
 public:
  void record(const CollectiveError& error) {
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = error;
  }

  std::optional<CollectiveError> get() const {
    const std::lock_guard lock(mutex_);
    return error_;
  }

  void throw_if_any() const {
    if (const std::optional<CollectiveError> error = get()) throw CollectiveError(*error);
  }

 private:
  mutable std::mutex mutex_;
  std::optional<CollectiveError> error_;
};

}  // namespace holdfast
