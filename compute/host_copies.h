#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "compute/device.h"

// Copies between the host's memory and a device's. Nothing is copied if the device is the host.

namespace holdfast {

/// A device's copy of floats of the host. It grows as needed, and each result lasts until the next
/// call.
class DeviceMirror {
 public:
  /// A copy of `values` on the device, or `values` if the device is the host.
  std::span<const float> copy_of(Device& device, std::span<const float> values);
  /// Likewise for the first `count` floats of a vector, which may have been staged.
  std::span<const float> copy_of(Device& device, const std::vector<float>& values,
                                 std::size_t count);
  /// Device memory for what is to end up in `values`, or `values` if the device is the host.
  std::span<float> room_for(Device& device, std::span<float> values);
  /// Starts copying the memory from `room_for` into `values`.
  DownloadTicket download(Device& device, std::span<float> values);

 private:
  std::span<float> reserve(Device& device, std::size_t count);

  std::unique_ptr<DeviceArray> array_;
};

/// Lets code on the host work on a device's floats. What it returns lasts until `close`.
class HostAccess {
 public:
  std::span<const float> read(Device& device, std::span<const float> values);
  /// Zeroed memory, which `close` copies into `values`.
  std::span<float> overwrite(Device& device, std::span<float> values);
  /// Gives the device what was written.
  void close(Device& device);

 private:
  struct Copy {
    std::vector<float> values;
    /// Empty if the copy is only read.
    std::span<float> destination;
  };

  Copy& take(std::size_t count, std::span<float> destination);

  std::deque<Copy> copies_;
  std::size_t taken_ = 0;
};

}  // namespace holdfast
