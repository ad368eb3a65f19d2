#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "core/base/error.h"
#include "core/storage/cloud/wire_text.h"

namespace holdfast {

/// A credential that is fetched when it is first needed, and again before it expires. Any thread
/// may use it.
template <class Value>
class Expiring {
 public:
  struct Fetched {
    Value value;
    /// Nothing if it never expires.
    std::optional<WallTime> expiry;
  };

  explicit Expiring(std::function<Fetched()> fetch) : fetch_(std::move(fetch)) {}

  /// Throws what `fetch` throws, unless the old credential is still good.
  Value get() {
    const std::scoped_lock lock(mutex_);
    if (!held_ || (held_->expiry && wall_time_now() >= refresh_at_)) refresh();
    return held_->value;
  }

  /// For a credential that was refused: the next `get` fetches another.
  void forget() {
    const std::scoped_lock lock(mutex_);
    held_.reset();
  }

 private:
  /// Google's metadata server hands out the same token until about five minutes are left.
  static constexpr std::chrono::seconds kMargin = std::chrono::minutes(4);

  void refresh() {
    try {
      held_ = fetch_();
    } catch (const Error&) {
      if (!held_ || wall_time_now() >= *held_->expiry) throw;
    }
    if (const std::optional<WallTime> expiry = held_->expiry) {
      refresh_at_ =
          *expiry - std::min(kMargin, (*expiry - wall_time_now() + std::chrono::seconds(1)) / 2);
    }
  }

  std::function<Fetched()> fetch_;
  std::mutex mutex_;
  std::optional<Fetched> held_;
  WallTime refresh_at_;
};

}  // namespace holdfast
