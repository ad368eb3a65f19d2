#include "core/net/rate_limited_log.h"

#include <fmt/core.h>

#include "core/base/text.h"

namespace holdfast {

void RateLimitedLog::write(std::string_view line, Instant now) {
  if (!log_) return;
  if (now >= period_end_) {
    period_end_ = now + kPeriod;
    lines_left_ = kLinesPerPeriod;
  }
  if (lines_left_ == 0) {
    ++withheld_;
    return;
  }
  --lines_left_;
  if (withheld_ == 0) return log_(line);
  log_(fmt::format("{} (after {} not logged)", line,
                   counted(std::exchange(withheld_, 0), "similar line")));
}

}  // namespace holdfast
