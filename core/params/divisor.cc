#include "core/params/divisor.h"

namespace holdfast {

double divisor_of(const Progress& progress, std::span<const SliceReport> slices,
                  const ParameterLayout& layout) {
  double weight = 0;
  double examples = 0;
  bool is_remainder = false;
  for (const SliceReport& slice : slices) {
    weight += slice.weight;
    examples += slice.examples;
    is_remainder |= slice.request.from != Cursor{.epoch = progress.epoch};
  }
  if (!layout.torch_groups.empty()) return weight;
  const double least = progress.batch_size / 16.0;
  return is_remainder && examples > 0 && examples < least ? weight * least / examples : weight;
}

}  // namespace holdfast
