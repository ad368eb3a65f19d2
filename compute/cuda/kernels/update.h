#pragma once

#include "compute/cpu/update.h"
#include "compute/cuda/kernels/common.h"

namespace holdfast {

/// Each index is a weight. It rounds at the same places as `update_weights`, so that it does not
/// matter to a model whether a GPU or a server has updated it.
struct UpdateKernel {
  using Kind = UpdateRule::Kind;

  UpdateRule rule;
  const float* gradient_sum;
  const float* weights;
  float* next_weights;
  float* m;
  float* v;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const float w = weights[i];
    const float g = fmaf(rule.penalty, w, gradient_sum[i] * rule.gradient_scale);
    const float shrunk = fmaf(-rule.shrink, w, w);
    if (rule.kind == Kind::ftrl) {
      // A warm-up starts at a rate of zero.
      next_weights[i] = rule.rate > 0 ? follow_leader(i, shrunk, g) : w;
    } else {
      next_weights[i] = shrunk - change(i, g);
    }
  }

  HOLDFAST_ANYWHERE static float follow(float& average, float sample, float gain) {
    return average = fmaf(sample - average, gain, average);
  }
  HOLDFAST_ANYWHERE static float accumulate(float& sum, float sample, float decay) {
    return sum = fmaf(sum, decay, sample);
  }

  HOLDFAST_ANYWHERE float change(GpuIndex i, float g) const {
    const float plain = rule.rate * g;
    if (rule.kind == Kind::sgd) return plain;
    if (rule.kind == Kind::momentum || rule.kind == Kind::nesterov) {
      const float speed = accumulate(m[i], -plain, rule.momentum);
      return rule.kind == Kind::nesterov ? fmaf(-rule.momentum, speed, plain) : -speed;
    }
    const float squares = rule.kind == Kind::adagrad ? accumulate(v[i], g * g, 1)
                                                     : follow(v[i], g * g, rule.square_gain);
    if (rule.kind == Kind::adam) {
      return rule.rate * follow(m[i], g, rule.mean_gain) / (sqrtf(squares) + rule.epsilon);
    }
    const float scaled = plain / sqrtf(squares + rule.epsilon);
    return rule.kind == Kind::rmsprop_momentum ? accumulate(m[i], scaled, rule.momentum) : scaled;
  }

  HOLDFAST_ANYWHERE float follow_leader(GpuIndex i, float w, float g) const {
    const float old_root = sqrtf(v[i]);
    const float root = sqrtf(accumulate(v[i], g * g, 1));
    const float pull = (2 * rule.l2_shrinkage) - ((root - old_root) / rule.rate);
    const float linear = accumulate(m[i], fmaf(pull, w, g), 1);
    const float curvature = ((root + rule.beta) / rule.rate) + (2 * rule.l2);
    return curvature == 0 ? 0 : (scalar::within(linear, rule.l1) - linear) / curvature;
  }
};

}  // namespace holdfast
