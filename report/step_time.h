#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>

namespace holdfast {

/// Where a worker's time goes. docs/watching.md says how each is measured.
enum class StepPart : std::uint8_t { input, compute, waiting, network };

inline constexpr std::array kStepParts{StepPart::input, StepPart::compute, StepPart::waiting,
                                       StepPart::network};

constexpr std::string_view to_string(StepPart part) {
  constexpr std::array<std::string_view, kStepParts.size()> kNames{"input", "compute", "waiting",
                                                                   "network"};
  return kNames[static_cast<std::size_t>(part)];
}

/// The seconds of each part of a step.
struct StepTime {
  std::array<double, kStepParts.size()> seconds{};

  double& operator[](StepPart part) { return seconds[static_cast<std::size_t>(part)]; }
  double operator[](StepPart part) const { return seconds[static_cast<std::size_t>(part)]; }
  double total() const { return std::accumulate(seconds.begin(), seconds.end(), 0.0); }
  double work() const { return (*this)[StepPart::input] + (*this)[StepPart::compute]; }
  double percent(StepPart part) const { return total() > 0 ? 100 * (*this)[part] / total() : 0; }

  StepTime& operator+=(const StepTime& other) {
    for (const StepPart part : kStepParts) (*this)[part] += other[part];
    return *this;
  }
  StepTime operator*(double factor) const {
    StepTime scaled = *this;
    for (double& part : scaled.seconds) part *= factor;
    return scaled;
  }
};

}  // namespace holdfast
