#include "model/clipping.h"

namespace holdfast {

void Clipping::apply(Network& network, std::span<float> gradient, double weight) {
  if (!is_on()) return;
  parts_.clear();
  std::size_t begin = 0;
  for (const Parameter& tensor : network.graph().layout.tensors) {
    if (!tensor.is_statistic) continue;
    parts_.push_back(gradient.subspan(begin, tensor.offset - begin));
    begin = tensor.offset + element_count(tensor.shape);
  }
  parts_.push_back(gradient.subspan(begin));
  for (const TableValues& table : network.tables()) parts_.push_back(table.gradient);
  // The limits are for the mean, and this is the sum.
  Device& device = network.device();
  if (norm_) device.clip_norm(parts_, *norm_ * weight);
  if (!value_) return;
  for (const std::span<float> part : parts_) device.clip_values(part, *value_ * weight);
}

}  // namespace holdfast
