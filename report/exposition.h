#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Prometheus's text format, version 0.0.4.

namespace holdfast {

inline constexpr std::string_view kExpositionType = "text/plain; version=0.0.4; charset=utf-8";

/// `name="value"`, for any value.
std::string label(std::string_view name, std::string_view value);

/// How many observations have fallen into each of some buckets.
struct BucketCounts {
  /// `upper_bounds` rise, and must outlive this.
  explicit BucketCounts(std::span<const double> upper_bounds)
      : bounds(upper_bounds), counts(bounds.size() + 1) {}

  void add(double value);

  std::span<const double> bounds;
  /// The last is for all beyond the bounds.
  std::vector<std::uint64_t> counts;
  double sum = 0;
};

/// A page of metrics, whose names get "holdfast_" in front.
class Exposition {
 public:
  /// The samples that follow are of this metric: a counter if its name ends with "_total", and
  /// otherwise a gauge.
  Exposition& metric(std::string_view name, std::string_view help);

  template <class Number>
  void sample(Number number, std::string_view labels = {}) {
    write("", static_cast<double>(number), labels);
  }

  void histogram(std::string_view name, std::string_view help, const BucketCounts& buckets);

  const std::string& text() const { return text_; }

 private:
  void begin(std::string_view name, std::string_view help, std::string_view type);
  void write(std::string_view suffix, double value, std::string_view labels);

  std::string name_;
  std::string text_;
};

}  // namespace holdfast
