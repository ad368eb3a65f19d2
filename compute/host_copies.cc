#include "compute/host_copies.h"

#include <utility>

namespace holdfast {

std::span<const float> DeviceMirror::copy_of(Device& device, std::span<const float> values) {
  if (device.is_host()) return values;
  const std::span<float> copy = reserve(device, values.size());
  device.upload(values, copy);
  return copy;
}

std::span<const float> DeviceMirror::copy_of(Device& device, const std::vector<float>& values,
                                             std::size_t count) {
  if (!device.is_host()) {
    const std::span<float> copy = reserve(device, count);
    if (device.take_staged(values, copy)) return copy;
  }
  return copy_of(device, std::span(values).first(count));
}

std::span<float> DeviceMirror::room_for(Device& device, std::span<float> values) {
  return device.is_host() ? values : reserve(device, values.size());
}

DownloadTicket DeviceMirror::download(Device& device, std::span<float> values) {
  if (device.is_host()) return {};
  return device.download(array_->values().first(values.size()), values);
}

std::span<float> DeviceMirror::reserve(Device& device, std::size_t count) {
  if (!array_ || array_->values().size() < count) {
    // What has grown once may grow again.
    const std::size_t spare = array_ ? count / 4 : 0;
    array_.reset();
    array_ = device.allocate(count + spare);
  }
  return array_->values().first(count);
}

std::span<const float> HostAccess::read(Device& device, std::span<const float> values) {
  if (device.is_host()) return values;
  Copy& copy = take(values.size(), {});
  device.await(device.download(values, copy.values));
  return copy.values;
}

std::span<float> HostAccess::overwrite(Device& device, std::span<float> values) {
  if (!device.is_host()) return take(values.size(), values).values;
  device.zero(values);
  return values;
}

void HostAccess::close(Device& device) {
  const std::size_t count = std::exchange(taken_, 0);
  for (std::size_t number = 0; number < count; ++number) {
    const Copy& copy = copies_[number];
    if (!copy.destination.empty()) device.upload(copy.values, copy.destination);
  }
}

HostAccess::Copy& HostAccess::take(std::size_t count, std::span<float> destination) {
  if (taken_ == copies_.size()) copies_.emplace_back();
  Copy& copy = copies_[taken_++];
  copy.values.assign(count, 0.0F);
  copy.destination = destination;
  return copy;
}

}  // namespace holdfast
