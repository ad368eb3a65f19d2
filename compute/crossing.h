#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "compute/device.h"

// Ways between the host's memory and a device's, which copy nothing if the device is the host.

namespace holdfast {

/// Stands in on a device for floats of the host. It grows as needed, and each result lasts until
/// the next call.
class DeviceMirror {
 public:
  /// A copy of `values`, or they themselves.
  std::span<const float> copy_of(Device& device, std::span<const float> values);
  /// The same for the first `count` of a vector that may have been staged.
  std::span<const float> copy_of(Device& device, const std::vector<float>& values,
                                 std::size_t count);
  /// Room for what is to end up in `values`, or they themselves.
  std::span<float> room_for(Device& device, std::span<float> values);
  /// Orders the download of that room.
  DownloadTicket bring_back(Device& device, std::span<float> values);

 private:
  std::span<float> reserve(Device& device, std::size_t count);

  std::unique_ptr<DeviceArray> array_;
};

/// Lets code on the host work on a device's floats. What it returns lasts until `close`.
class HostVisit {
 public:
  std::span<const float> read(Device& device, std::span<const float> values);
  /// Zeros, to be changed.
  std::span<float> overwrite(Device& device, std::span<float> values);
  /// Gives the device what was written.
  void close(Device& device);

 private:
  struct Copy {
    std::vector<float> values;
    /// Empty if it is only read.
    std::span<float> destination;
  };

  Copy& take(std::size_t count, std::span<float> destination);

  std::deque<Copy> copies_;
  std::size_t taken_ = 0;
};

}  // namespace holdfast
