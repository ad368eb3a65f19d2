#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "core/base/ids.h"

namespace holdfast::sim {

/// What all the replicas of one role have spent.
struct Cost {
  /// Sent and received.
  std::uint64_t messages = 0;
  /// Of those, without their payloads.
  std::uint64_t bytes = 0;
  /// In the gauge's unit.
  std::uint64_t effort = 0;
};

/// By Role.
using Costs = std::array<Cost, 4>;

/// Charges each role for its messages and for the time in its code, which share one thread.
class CostMeter {
 public:
  /// A reading that only rises, such as a clock.
  using Gauge = std::function<std::uint64_t()>;

  /// While it lasts, `payer` is charged; or nobody, for the simulator's own work.
  class Turn {
   public:
    Turn(CostMeter& cost_meter, std::optional<Role> payer)
        : till_(cost_meter), before_(cost_meter.turn_to(payer)) {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { till_.turn_to(before_); }

   private:
    CostMeter& till_;
    std::optional<Role> before_;
  };

  /// Without one, no effort is counted.
  void use(Gauge gauge) { gauge_ = std::move(gauge); }

  void count_message(std::size_t bytes) {
    if (!payer_) return;
    ++bill().messages;
    bill().bytes += bytes;
  }

  /// All since the last call.
  Costs take() { return std::exchange(costs_, {}); }

 private:
  Cost& bill() { return costs_.at(static_cast<std::size_t>(*payer_)); }

  std::optional<Role> turn_to(std::optional<Role> payer) {
    const std::uint64_t before = std::exchange(reading_, gauge_ ? gauge_() : 0);
    if (payer_) bill().effort += reading_ - before;
    return std::exchange(payer_, payer);
  }

  Gauge gauge_;
  std::uint64_t reading_ = 0;
  std::optional<Role> payer_;
  Costs costs_{};
};

}  // namespace holdfast::sim
