#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>
#include <utility>

#include "core/base/clock.h"
#include "core/base/log.h"

namespace holdfast {

/// For lines that any connection can cause: lets a few through in each period, and counts the
/// others.
class RateLimitedLog {
 public:
  static constexpr int kLinesPerPeriod = 5;
  static constexpr Duration kPeriod = std::chrono::minutes(1);

  explicit RateLimitedLog(Log log) : log_(std::move(log)) {}

  void write(std::string_view line, Instant now);

 private:
  Log log_;
  Instant period_end_ = Instant::min();
  int lines_left_ = 0;
  std::uint64_t withheld_ = 0;
};

}  // namespace holdfast
