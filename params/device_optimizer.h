#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace holdfast {

class Device;
class DeviceArray;
class Optimizer;

/// Keeps a run of weights and their optimizer state on a device, and updates them there. The state
/// comes back to the host only when it is asked for. Calls throw Error if the device fails.
class DeviceOptimizer {
 public:
  /// For `count` weights from `offset` on.
  DeviceOptimizer(std::unique_ptr<Device> device, std::size_t offset, std::size_t count,
                  std::size_t slot_count);
  DeviceOptimizer(const DeviceOptimizer&) = delete;
  DeviceOptimizer& operator=(const DeviceOptimizer&) = delete;
  ~DeviceOptimizer();

  /// The slots lie end to end.
  void load(std::span<const float> weights, std::span<const float> slots);
  /// A run of the next update's gradient.
  void put_gradient(std::size_t first, std::span<const float> values);
  /// Takes that gradient, which is whole, through a prepared optimizer.
  void apply(const Optimizer& optimizer);

  void fetch_weights(std::span<float> weights);
  void fetch_slots(std::span<float> slots);

 private:
  std::unique_ptr<Device> device_;
  std::size_t offset_;
  std::unique_ptr<DeviceArray> weights_;
  std::unique_ptr<DeviceArray> gradient_;
  std::unique_ptr<DeviceArray> slots_;
};

}  // namespace holdfast
