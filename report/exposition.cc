#include "report/exposition.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "report/event.h"

namespace holdfast {

// Without control characters, JSON escapes just what Prometheus does.
std::string label(std::string_view name, std::string_view value) {
  return fmt::format("{}={}", name, json_quoted(printable(value)));
}

void BucketCounts::add(double value) {
  ++counts[std::ranges::lower_bound(bounds, value) - bounds.begin()];
  sum += value;
}

Exposition& Exposition::metric(std::string_view name, std::string_view help) {
  begin(name, help, name.ends_with("_total") ? "counter" : "gauge");
  return *this;
}

void Exposition::histogram(std::string_view name, std::string_view help,
                           const BucketCounts& buckets) {
  begin(name, help, "histogram");
  double count = 0;
  for (std::size_t index = 0; index < buckets.counts.size(); ++index) {
    count += static_cast<double>(buckets.counts[index]);
    const bool is_bounded = index < buckets.bounds.size();
    write("_bucket", count,
          label("le", is_bounded ? fmt::format("{}", buckets.bounds[index]) : "+Inf"));
  }
  write("_sum", buckets.sum, {});
  write("_count", count, {});
}

void Exposition::begin(std::string_view name, std::string_view help, std::string_view type) {
  name_ = name;
  text_ += fmt::format("# HELP holdfast_{0} {1}\n# TYPE holdfast_{0} {2}\n", name, help, type);
}

void Exposition::write(std::string_view suffix, double value, std::string_view labels) {
  std::string written = std::isnan(value) ? "NaN" : fmt::format("{}", value);
  if (std::isinf(value)) written = value > 0 ? "+Inf" : "-Inf";
  text_ += labels.empty() ? fmt::format("holdfast_{}{} {}\n", name_, suffix, written)
                          : fmt::format("holdfast_{}{}{{{}}} {}\n", name_, suffix, labels, written);
}

}  // namespace holdfast
