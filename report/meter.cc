#include "report/meter.h"

#include <algorithm>

namespace holdfast {
namespace {

constexpr Duration kSpan = std::chrono::seconds(3);
/// Keeps the conversion to a Duration in range.
constexpr double kLongestForecast = 1e9;

}  // namespace

void Meter::add(const Reading& reading) {
  if (!readings_.empty() && reading.examples == readings_.back().examples) return;
  if (!readings_.empty() && reading.examples < readings_.back().examples) readings_.clear();
  readings_.push_back(reading);
  while (readings_.size() > 2 && reading.time - readings_[1].time > kSpan) readings_.pop_front();
}

std::optional<double> Meter::loss() const {
  if (readings_.size() < 2) return std::nullopt;
  const double weight = readings_.back().weight - readings_.front().weight;
  if (weight <= 0) return std::nullopt;
  return (readings_.back().loss - readings_.front().loss) / weight;
}

double Meter::examples_per_second() const {
  if (readings_.empty() || readings_.back().time == readings_.front().time) return 0;
  return static_cast<double>(readings_.back().examples - readings_.front().examples) /
         to_seconds(readings_.back().time - readings_.front().time);
}

std::optional<Duration> Meter::time_left() const {
  if (readings_.empty()) return std::nullopt;
  const Reading& first = readings_.front();
  const Reading& last = readings_.back();
  if (last.fraction_done <= first.fraction_done) return std::nullopt;
  const double seconds = to_seconds(last.time - first.time) * (1 - last.fraction_done) /
                         (last.fraction_done - first.fraction_done);
  return from_seconds(std::min(seconds, kLongestForecast));
}

}  // namespace holdfast
