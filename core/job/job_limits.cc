#include "core/job/job_limits.h"

#include <fmt/core.h>

namespace holdfast {

void refuse_depth(const Value& value) {
  refuse_at(value,
            fmt::format("it is nested too deeply: the limit is {} levels", Value::kMaxDepth));
}

std::string abridged(std::string_view text) {
  constexpr std::size_t kKept = 100;
  constexpr std::string_view kGap = "...";
  if (text.size() <= (2 * kKept) + kGap.size()) return std::string(text);
  return fmt::format("{}{}{}", text.substr(0, kKept), kGap, text.substr(text.size() - kKept));
}

}  // namespace holdfast
