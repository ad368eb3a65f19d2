#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/job/job.h"
#include "model/network.h"

namespace holdfast {

/// A job's limits on the gradient of one slice.
class Clipping {
 public:
  explicit Clipping(const OptimizerSpec& spec) : norm_(spec.clip_norm), value_(spec.clip_value) {}

  bool is_on() const { return norm_ || value_; }
  /// Clips the finished `gradient` of the network's last pass, and those of its table rows. The
  /// limits apply to the gradients divided by `weight`.
  void apply(Network& network, std::span<float> gradient, double weight);

 private:
  std::optional<double> norm_;
  std::optional<double> value_;
  std::vector<std::span<float>> parts_;
};

}  // namespace holdfast
