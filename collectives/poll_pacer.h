#pragma once

#include <algorithm>
#include <thread>

#include "core/base/clock.h"

namespace holdfast {

/// Paces one wait for a library that can only be polled. It sleeps for a small part of the time
/// waited so far, so a short wait ends promptly and a long one leaves the core to others.
class PollPacer {
 public:
  void pause(Duration longest = std::chrono::milliseconds(10),
             Duration awake_for = kShorterThanASleep) const {
    if (waited() < awake_for) return std::this_thread::yield();
    std::this_thread::sleep_for(std::min(waited() / 32, longest));
  }
  Duration waited() const { return Instant::clock::now() - start_; }

 private:
  static constexpr Duration kShorterThanASleep = std::chrono::microseconds(100);

  Instant start_ = Instant::clock::now();
};

}  // namespace holdfast
