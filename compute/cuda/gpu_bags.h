#pragma once

#include <vector>

#include "compute/cuda/gpu_context.h"

namespace holdfast {

/// Device::gather and Device::scatter. The host lists the terms of each sum, so that a row that
/// many bags share is added up by one thread, in the batch's order.
class GpuBags {
 public:
  explicit GpuBags(GpuContext& context) : context_(context) {}

  void gather(ConstMatrix table, const Bags& bags, std::size_t first, Matrix y);
  void scatter(ConstMatrix gradient, const Bags& bags, std::size_t first, Matrix table_gradient);

 private:
  /// Fills `starts_` and `terms_` with the sums of a gather. Returns the bags of one example.
  std::size_t list_members(ConstMatrix table, const Bags& bags, std::size_t first,
                           ConstMatrix vectors);

  GpuContext& context_;
  std::vector<GpuIndex> starts_;
  std::vector<VectorTerm> terms_;
  std::vector<GpuIndex> row_starts_;
  std::vector<VectorTerm> row_terms_;
};

}  // namespace holdfast
