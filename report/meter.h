#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "core/base/clock.h"

namespace holdfast {

/// Training's running totals at one moment.
struct Reading {
  Instant time;
  std::uint64_t examples = 0;
  double loss = 0;
  double weight = 0;
  double fraction_done = 0;
};

/// Turns running totals into the rates of the last few seconds.
class Meter {
 public:
  /// Totals that went down, as after a rollback, start the meter afresh.
  void add(const Reading& reading);

  std::optional<double> loss() const;
  double examples_per_second() const;
  std::optional<Duration> time_left() const;

 private:
  /// Each reading has more examples than the one before.
  std::deque<Reading> readings_;
};

}  // namespace holdfast
