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
  /// Of the messages, without their payloads.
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
  class Scope {
   public:
    Scope(CostMeter& cost_meter, std::optional<Role> payer)
        : meter_(cost_meter), before_(cost_meter.switch_to(payer)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { meter_.switch_to(before_); }

   private:
    CostMeter& meter_;
    std::optional<Role> before_;
  };

  /// Without a gauge, no effort is counted.
  void use(Gauge gauge) { gauge_ = std::move(gauge); }

  void count_message(std::size_t bytes) {
    if (!payer_) return;
    ++payers_cost().messages;
    payers_cost().bytes += bytes;
  }

  /// The costs since the last call.
  Costs take() { return std::exchange(costs_, {}); }

 private:
  Cost& payers_cost() { return costs_.at(static_cast<std::size_t>(*payer_)); }

  std::optional<Role> switch_to(std::optional<Role> payer) {
    const std::uint64_t before = std::exchange(reading_, gauge_ ? gauge_() : 0);
    if (payer_) payers_cost().effort += reading_ - before;
    return std::exchange(payer_, payer);
  }

  Gauge gauge_;
  std::uint64_t reading_ = 0;
  std::optional<Role> payer_;
  Costs costs_{};
};

}  // namespace holdfast::sim
