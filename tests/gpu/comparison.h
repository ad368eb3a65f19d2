#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compute/cuda/accelerator.h"
#include "compute/device.h"
#include "compute/factor_type.h"

namespace holdfast {

/// Makes one kind of GPU.
struct DeviceKind {
  std::string name;
  std::function<std::shared_ptr<Accelerator>()> open;

  /// Its pinned chunks are so small that every copy needs several.
  std::unique_ptr<Device> make(FactorType type) const;
};

/// A real GPU if HOLDFAST_TEST_GPUS is set, and otherwise emulated ones that differ in their
/// timing.
std::vector<DeviceKind> gpus_to_test();

/// Each value is within `tolerance` times the largest of `expected`, or is the same NaN or
/// infinity.
void expect_close(std::span<const float> actual, std::span<const float> expected, double tolerance);

/// Gives a trial its arrays on one device, and collects all that they hold at its end.
class Stock {
 public:
  /// With `rounding`, it hands out only numbers of that type.
  Stock(Device& device, FactorType rounding) : device_(device), rounding_(rounding) {}

  /// Every other one begins a float into its array.
  std::span<float> of(std::span<const float> values);
  /// Within `limit` of `centre`.
  std::span<float> floats(std::size_t count, double limit = 1, float centre = 0);
  Matrix matrix(std::size_t rows, std::size_t columns, double limit = 1) {
    return {floats(rows * columns, limit), columns};
  }
  /// A result that is no array.
  void note(double value) { of(std::vector{static_cast<float>(value)}); }

  std::vector<std::vector<float>> collect();

 private:
  Device& device_;
  FactorType rounding_;
  std::vector<std::unique_ptr<DeviceArray>> arrays_;
};

using Trial = std::function<void(Device&, Stock&)>;

std::vector<std::vector<float>> outcome_of(const Trial& trial, Device& device,
                                           FactorType rounding = FactorType::fp32);

/// Every GPU to test leaves all of the trial's arrays as the CPU does, and the same bytes twice.
void expect_as_on_cpu(const Trial& trial, double tolerance = 1e-5);

}  // namespace holdfast
