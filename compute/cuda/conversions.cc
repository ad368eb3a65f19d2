#include "compute/cuda/conversions.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace holdfast {
namespace {

const float* end_of(std::span<const float> values) { return values.data() + values.size(); }

}  // namespace

void Conversions::watch(std::span<const float> values) {
  if (!values.empty()) watched_[end_of(values)] = values.data();
}

void Conversions::unwatch(std::span<const float> values) {
  if (values.empty()) return;
  note_change(values);
  watched_.erase(end_of(values));
}

void Conversions::note_change(std::span<const float> values) {
  if (values.empty()) return;
  auto next = tensors_.upper_bound(values.data());
  while (next != tensors_.end() && std::less()(next->second.first, end_of(values))) {
    for (Conversion& each : next->second.conversions) spare_.insert(std::move(each.block));
    next = tensors_.erase(next);
  }
}

Conversions::Room Conversions::find(std::span<const float> values, const TensorForm& form,
                                    std::size_t bytes) {
  const auto whole = watched_.lower_bound(end_of(values));
  if (values.empty() || whole == watched_.end() || std::less()(values.data(), whole->second))
    return {};
  auto tensor = tensors_.upper_bound(values.data());
  if (tensor == tensors_.end() || !std::less()(tensor->second.first, end_of(values))) {
    tensor = tensors_.emplace(end_of(values), Tensor{.first = values.data()}).first;
  }
  // Another tensor overlaps it, whose conversions the caller may be using.
  if (tensor->first != end_of(values) || tensor->second.first != values.data()) return {};

  std::vector<Conversion>& known = tensor->second.conversions;
  const auto found = std::ranges::find(known, form, &Conversion::form);
  if (found != known.end()) return {.memory = found->block.mapped()->data(), .is_filled = true};
  known.push_back({form, take_block(bytes)});
  return {.memory = known.back().block.mapped()->data()};
}

// With four sizes to each doubling, batches of wandering length need few blocks and waste little.
Conversions::Blocks::node_type Conversions::take_block(std::size_t bytes) {
  const std::size_t unit = std::max(std::bit_floor(bytes) / 4, DnnTensors::kAlignment);
  const std::size_t size = (bytes + unit - 1) / unit * unit;
  auto block = spare_.lower_bound(size);
  if (block == spare_.end() || block->first > 2 * size) {
    block = spare_.emplace(size, std::make_unique<GpuMemory>(gpu_, GpuPlace::device, size));
  }
  return spare_.extract(block);
}

}  // namespace holdfast
