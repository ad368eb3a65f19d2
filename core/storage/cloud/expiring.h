#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "core/base/error.h"
#include "core/base/thread.h"
#include "core/storage/cloud/wire_text.h"

namespace holdfast {

/// A credential that is fetched when it is first needed. A use near its expiry starts a thread that
/// fetches the next, so nobody waits for that. Any thread may use it, and one fetch runs at a time.
/// The destructor waits for a fetch under way.
template <class Value>
class Expiring {
 public:
  struct Fetched {
    Value value;
    /// Nothing if it never expires.
    std::optional<WallTime> expiry;
  };

  explicit Expiring(std::function<Fetched()> fetch, std::function<WallTime()> clock = wall_time_now)
      : fetch_(std::move(fetch)), clock_(std::move(clock)) {}

  /// Blocks only if there is no good credential, and then throws what `fetch` throws.
  Value get() {
    std::unique_lock lock(mutex_);
    if (is_good()) {
      if (held_->expiry && clock_() >= refresh_at_ && !is_fetching_) {
        refresher_ = start_thread("credentials", [this] { refresh(); });
        is_fetching_ = true;
      }
      return held_->value;
    }
    if (std::exchange(is_fetching_, true)) {
      fetched_.wait(lock, [&, before = fetches_] { return fetches_ != before; });
    } else {
      lock.unlock();
      refresh();
      lock.lock();
    }
    if (failure_) std::rethrow_exception(failure_);
    return held_->value;
  }

  /// For a credential that was refused: the next `get` waits for another.
  void forget() {
    const std::scoped_lock lock(mutex_);
    is_refused_ = true;
  }

 private:
  /// Google's metadata server hands out the same token until about five minutes are left.
  static constexpr std::chrono::seconds kMargin = std::chrono::minutes(4);

  bool is_good() const {
    return held_ && !is_refused_ && (!held_->expiry || clock_() < *held_->expiry);
  }

  void refresh() {
    std::optional<Fetched> fresh;
    std::exception_ptr failure;
    try {
      fresh = fetch_();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    const std::scoped_lock lock(mutex_);
    failure_ = failure;
    if (fresh) {
      held_ = std::move(fresh);
      is_refused_ = false;
    }
    // After a failure, the next try comes when half of the time that is left has passed.
    if (held_ && held_->expiry) {
      const WallTime expiry = *held_->expiry;
      refresh_at_ = expiry - std::min(kMargin, (expiry - clock_() + std::chrono::seconds(1)) / 2);
    }
    is_fetching_ = false;
    ++fetches_;
    fetched_.notify_all();
  }

  std::function<Fetched()> fetch_;
  std::function<WallTime()> clock_;
  std::mutex mutex_;
  std::condition_variable fetched_;
  std::optional<Fetched> held_;
  bool is_refused_ = false;
  WallTime refresh_at_;
  bool is_fetching_ = false;
  /// How many fetches have ended, and what the last of them threw.
  std::uint64_t fetches_ = 0;
  std::exception_ptr failure_;
  std::jthread refresher_;
};

}  // namespace holdfast
