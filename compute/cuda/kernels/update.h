#pragma once

#include <array>
#include <cstdint>

#include "compute/cuda/kernels/quads.h"
#include "core/math/update.h"

namespace holdfast {

/// The update of one weight. It rounds at the same places as `update_weights`, so that it does not
/// matter to a model whether a GPU or a server has updated it.
struct WeightUpdate {
  using Kind = UpdateRule::Kind;

  const UpdateRule& rule;
  float& m;
  float& v;
  float& extra;

  HOLDFAST_ANYWHERE float next(float w, float gradient_sum) const {
    const float g = fmaf(rule.penalty, w, gradient_sum * rule.gradient_scale);
    const float shrunk = fmaf(-rule.shrink, w, w);
    const float plain = rule.rate * g;
    // No default, so that the host's compiler names a kind that is missing.
    switch (rule.kind) {
      case Kind::sgd:
        return shrunk - plain;
      case Kind::momentum:
        return shrunk + accumulate(m, -plain, rule.momentum);
      case Kind::nesterov:
        return shrunk - fmaf(-rule.momentum, accumulate(m, -plain, rule.momentum), plain);
      case Kind::adam:
        return shrunk - (rule.rate * moving_average(m, g, rule.one_minus_beta_1) /
                         (sqrtf(mean_square(g)) + rule.epsilon));
      case Kind::adagrad:
        return shrunk - (plain / sqrtf(accumulate(v, g * g, 1) + rule.epsilon));
      case Kind::rmsprop:
        return shrunk - (plain / sqrtf(mean_square(g) + rule.epsilon));
      case Kind::rmsprop_momentum:
        return shrunk - accumulate(m, plain / sqrtf(mean_square(g) + rule.epsilon), rule.momentum);
      case Kind::ftrl:
        // A warm-up starts at a rate of zero.
        return rule.rate > 0 ? ftrl_update(shrunk, g) : w;
      case Kind::torch_sgd:
        return fmaf(-rule.rate, g, w);
      case Kind::torch_momentum:
        return fmaf(-rule.rate, torch_momentum(g), w);
      case Kind::torch_nesterov:
        return fmaf(-rule.rate, fmaf(rule.momentum, torch_momentum(g), g), w);
      case Kind::torch_adam:
        return torch_adam(w, g, torch_square(g));
      case Kind::torch_amsgrad:
        return torch_adam(w, g, most_square(g));
      case Kind::torch_adagrad:
        return w - (plain / torch_divisor(v = fmaf(g, g, v)));
      case Kind::torch_rmsprop:
        return w - (plain / torch_divisor(torch_square(g)));
      case Kind::torch_centered:
        return w - (plain / torch_divisor(variance(g)));
      case Kind::torch_rmsprop_momentum:
        return torch_rmsprop_momentum(w, g, torch_square(g));
      case Kind::torch_centered_momentum:
        return torch_rmsprop_momentum(w, g, variance(g));
      case Kind::mean_change:
        return changed(w, gradient_sum / rule.total_weight);
      case Kind::mean_count:
        return changed(w, rintf(gradient_sum / rule.total_weight));
      case Kind::keep:
      case Kind::rowwise_adagrad:
        break;  // Rows are updated by servers.
    }
    return w;
  }

  HOLDFAST_ANYWHERE static float moving_average(float& average, float sample, float gain) {
    return average = fmaf(sample - average, gain, average);
  }
  HOLDFAST_ANYWHERE static float accumulate(float& sum, float sample, float decay) {
    return sum = fmaf(sum, decay, sample);
  }

  HOLDFAST_ANYWHERE float mean_square(float g) const {
    return moving_average(v, g * g, rule.one_minus_square_decay);
  }

  HOLDFAST_ANYWHERE float ftrl_update(float w, float g) const {
    const float old_root = sqrtf(v);
    const float root = sqrtf(accumulate(v, g * g, 1));
    const float pull = (2 * rule.l2_shrinkage) - ((root - old_root) / rule.rate);
    const float linear = accumulate(m, fmaf(pull, w, g), 1);
    const float curvature = ((root + rule.beta) / rule.rate) + (2 * rule.l2);
    return curvature == 0 ? 0 : (scalar::within(linear, rule.l1) - linear) / curvature;
  }

  HOLDFAST_ANYWHERE static float changed(float w, float change) {
    return change == 0 ? w : w - change;
  }
  HOLDFAST_ANYWHERE static float interpolate(float& average, float sample, float gain) {
    if (gain < 0.5F) return moving_average(average, sample, gain);
    return average = fmaf(sample - average, gain - 1, sample);
  }

  HOLDFAST_ANYWHERE float torch_momentum(float g) const {
    const bool is_unset = m == 0 && copysignf(1, m) < 0;
    const float next = is_unset ? g : fmaf(rule.one_minus_dampening, g, m * rule.momentum);
    // Adding zero turns -0, which would mean unset, into +0.
    m = next + 0.0F;
    return next;
  }

  HOLDFAST_ANYWHERE float torch_square(float g) const {
    return v = fmaf(rule.one_minus_square_decay * g, g, v * rule.square_decay);
  }
  HOLDFAST_ANYWHERE float most_square(float g) const {
    const float square = torch_square(g);
    return extra = square < extra ? extra : square;
  }
  HOLDFAST_ANYWHERE float variance(float g) const {
    const float mean = interpolate(extra, g, rule.one_minus_square_decay);
    return fmaf(-mean, mean, torch_square(g));
  }
  HOLDFAST_ANYWHERE float torch_divisor(float square) const {
    return fmaf(sqrtf(square), rule.root_scale, rule.epsilon);
  }

  HOLDFAST_ANYWHERE float torch_adam(float w, float g, float square) const {
    const float mean = interpolate(m, g, rule.one_minus_beta_1);
    return (w * rule.weight_scale) - (rule.rate * mean / torch_divisor(square));
  }
  HOLDFAST_ANYWHERE float torch_rmsprop_momentum(float w, float g, float square) const {
    m = (m * rule.momentum) + (g / torch_divisor(square));
    return fmaf(-rule.rate, m, w);
  }
};

/// Each index is a weight, in a row of tensors that each begin with a quad. Their rules travel with
/// the launch, so nothing is copied to the GPU beforehand.
struct UpdateKernel {
  static constexpr GpuIndex kMostRules = 8;
  static constexpr GpuIndex kMostTensors = 128;

  struct Rule {
    UpdateRule numbers;
    bool uses_m;
    bool uses_v;
    bool uses_extra;
  };

  const float* gradient_sum;
  const float* weights;
  float* next_weights;
  float* m;
  float* v;
  float* extra;
  GpuIndex tensors;
  std::array<GpuIndex, kMostTensors> starts;
  std::array<std::uint8_t, kMostTensors> rule_of;
  std::array<Rule, kMostRules> rules;

  HOLDFAST_ANYWHERE void operator()(QuadPlace at) const {
    Quad w = at.load(weights);
    const Quad sum = at.load(gradient_sum);
    const Rule& rule = rules[rule_of[tensor_at(at.first)]];
    Quad means = rule.uses_m ? at.load(m) : Quad{};
    Quad squares = rule.uses_v ? at.load(v) : Quad{};
    Quad extras = rule.uses_extra ? at.load(extra) : Quad{};
    for_elements([&](GpuIndex element) {
      const WeightUpdate update{rule.numbers, means[element], squares[element], extras[element]};
      w[element] = update.next(w[element], sum[element]);
    });
    at.store(w, next_weights);
    if (rule.uses_m) at.store(means, m);
    if (rule.uses_v) at.store(squares, v);
    if (rule.uses_extra) at.store(extras, extra);
  }

  HOLDFAST_ANYWHERE GpuIndex tensor_at(GpuIndex index) const {
    GpuIndex low = 0;
    for (GpuIndex high = tensors; high - low > 1;) {
      const GpuIndex middle = (low + high) / 2;
      (starts[middle] <= index ? low : high) = middle;
    }
    return low;
  }
};

}  // namespace holdfast
