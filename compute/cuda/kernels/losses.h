#pragma once

#include <limits>

#include "compute/cuda/kernels/quads.h"
#include "compute/device.h"
#include "compute/image_ops.h"

namespace holdfast {

/// softmax(x) = e^(x - peak) / total, where no power can overflow.
struct SoftmaxTerms {
  float peak;
  float total;

  template <class Warp>
  HOLDFAST_ANYWHERE static SoftmaxTerms of(const float* row, GpuIndex columns, Warp warp) {
    const float peak = warp.most(columns, [&](GpuIndex i) { return row[i]; });
    return {peak, warp.sum(columns, [&](GpuIndex i) { return expf(row[i] - peak); })};
  }
  HOLDFAST_ANYWHERE float probability(float x) const { return expf(x - peak) / total; }
};

/// Each index is a row, as in SoftmaxGradientKernel.
struct SoftmaxKernel {
  const float* x;
  GpuIndex columns;
  float* y;

  template <class Warp>
  HOLDFAST_ANYWHERE void operator()(GpuIndex row, Warp warp) const {
    const GpuIndex first = row * columns;
    const SoftmaxTerms terms = SoftmaxTerms::of(x + first, columns, warp);
    warp.each(columns, [&](GpuIndex i) { y[first + i] = terms.probability(x[first + i]); });
  }
};

struct SoftmaxGradientKernel {
  const float* y;
  GpuIndex columns;
  float* gradient;

  template <class Warp>
  HOLDFAST_ANYWHERE void operator()(GpuIndex row, Warp warp) const {
    const float* p = y + (row * columns);
    float* g = gradient + (row * columns);
    const float expected = warp.sum(columns, [&](GpuIndex i) { return p[i] * g[i]; });
    warp.each(columns, [&](GpuIndex i) { g[i] = p[i] * (g[i] - expected); });
  }
};

/// A LossOp on the GPU. The weights and either gradient may be null.
struct ScoredValues {
  const float* output;
  const float* target;
  float scale;
  const float* weights;
  /// The elements that share a weight.
  GpuIndex group;
  float* output_gradient;
  float* target_gradient;
  /// Gets the criterion's terms, each times its weight.
  float* terms;

  HOLDFAST_ANYWHERE float weight_of(GpuIndex i) const {
    return weights != nullptr ? weights[i / group] : 1;
  }
  HOLDFAST_ANYWHERE void set_slopes(GpuIndex i, float by_output, float by_target) const {
    const float factor = scale * weight_of(i);
    if (output_gradient != nullptr) output_gradient[i] = factor * by_output;
    if (target_gradient != nullptr) target_gradient[i] = factor * by_target;
  }
};

/// For the criteria with a term for each element.
struct ElementLossKernel {
  struct Term {
    float value;
    float by_output;
    float by_target;
  };

  Criterion criterion;
  ScoredValues of;
  float delta;

  HOLDFAST_ANYWHERE void operator()(QuadPlace at) const {
    const Quad outputs = at.load(of.output);
    const Quad targets = at.load(of.target);
    Quad terms{};
    Quad by_output{};
    Quad by_target{};
    for_elements([&](GpuIndex element) {
      if (element >= at.count) return;
      const float weight = of.weight_of(at.first + element);
      const Term term = term_of(outputs[element], targets[element]);
      terms[element] = weight * term.value;
      by_output[element] = of.scale * weight * term.by_output;
      by_target[element] = of.scale * weight * term.by_target;
    });
    at.store(terms, of.terms);
    if (of.output_gradient != nullptr) at.store(by_output, of.output_gradient);
    if (of.target_gradient != nullptr) at.store(by_target, of.target_gradient);
  }

  HOLDFAST_ANYWHERE Term term_of(float z, float t) const {
    if (criterion == Criterion::sigmoid_cross_entropy) {
      return {fmaf(-z, t, scalar::positive_part(z)) + log1pf(expf(-fabsf(z))),
              scalar::sigmoid(z) - t, -z};
    }
    if (criterion == Criterion::squared_error) return {(z - t) * (z - t), 2 * (z - t), 2 * (t - z)};
    if (criterion == Criterion::absolute_error) {
      const float sign = z == t ? 0 : copysignf(1, z - t);
      return {fabsf(z - t), sign, -sign};
    }
    if (criterion == Criterion::huber) {
      const float slope = scalar::within(z - t, delta);
      return {slope * fmaf(-0.5F, slope, z - t), slope, -slope};
    }
    return {z, 1, 0};
  }
};

/// Each index is a row.
struct SoftmaxLossKernel {
  ScoredValues of;
  GpuIndex columns;

  template <class Warp>
  HOLDFAST_ANYWHERE void operator()(GpuIndex row, Warp warp) const {
    const GpuIndex first = row * columns;
    const float* z = of.output + first;
    const float* t = of.target + first;
    const SoftmaxTerms softmax = SoftmaxTerms::of(z, columns, warp);
    const float log_total = logf(softmax.total);
    const auto surprise = [&](GpuIndex i) { return (softmax.peak - z[i]) + log_total; };
    const float mass = warp.sum(columns, [&](GpuIndex i) { return t[i]; });
    const float loss = warp.sum(columns, [&](GpuIndex i) { return t[i] * surprise(i); });
    warp.each(columns, [&](GpuIndex i) {
      of.set_slopes(first + i, fmaf(softmax.probability(z[i]), mass, -t[i]), surprise(i));
    });
    warp.once([&] { of.terms[row] = of.weight_of(first) * loss; });
  }
};

/// What the host can tell from one example's targets.
struct AnchorQuota {
  /// How many background anchors count in the loss.
  GpuIndex negatives;
  /// What the example's terms are multiplied by.
  float share;
};

/// What the three kernels of SSD's loss share.
struct AnchorWork {
  static constexpr GpuIndex kOffsets = 4;
  static constexpr std::uint64_t kUnranked = std::numeric_limits<std::uint64_t>::max();

  const float* predictions;
  GpuIndex width;
  GpuIndex anchors;
  const AnchorTarget* targets;
  const AnchorQuota* quotas;
  /// For each anchor: the logarithm of the sum of its exponentiated logits.
  float* log_sums;
  /// For each anchor of the background: distinct within an example, and the lower the worse.
  std::uint64_t* ranks;
  /// For each example: the anchors with ranks below this count in the loss.
  std::uint64_t* thresholds;
};

/// Each index is an anchor of an example.
struct RankAnchorsKernel {
  AnchorWork work;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const float* logits = work.predictions + (i * work.width) + AnchorWork::kOffsets;
    const GpuIndex count = work.width - AnchorWork::kOffsets;
    float peak = logits[0];
    for (GpuIndex k = 1; k < count; ++k) peak = fmaxf(peak, logits[k]);
    float total = 0;
    for (GpuIndex k = 0; k < count; ++k) total += expf(logits[k] - peak);
    work.log_sums[i] = peak + logf(total);
    // Floats without a sign rise with their bits, and a NaN is the worst of all.
    const auto loss = std::bit_cast<std::uint32_t>(work.log_sums[i] - logits[0]) & 0x7FFFFFFFU;
    work.ranks[i] = work.targets[i].label == AnchorTarget::kBackground
                        ? (std::uint64_t{~loss} << 32U) | (i % work.anchors)
                        : AnchorWork::kUnranked;
  }
};

/// Each index is an example. Its threshold is found bit by bit, which needs no sorting.
struct AnchorThresholdKernel {
  AnchorWork work;

  template <class Warp>
  HOLDFAST_ANYWHERE void operator()(GpuIndex example, Warp warp) const {
    const std::uint64_t* ranks = work.ranks + (example * work.anchors);
    std::uint64_t threshold = 0;
    for (std::uint64_t bit = std::uint64_t{1} << 63U; bit != 0; bit >>= 1U) {
      const GpuIndex below = warp.sum(
          work.anchors, [&](GpuIndex i) { return ranks[i] < (threshold | bit) ? 1U : 0U; });
      if (below <= work.quotas[example].negatives) threshold |= bit;
    }
    warp.once([&] { work.thresholds[example] = threshold; });
  }
};

/// Each index is an anchor of an example.
struct AnchorLossKernel {
  AnchorWork work;
  float box_weight;
  float* terms;
  /// Null, or zeros.
  float* gradient;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuIndex example = i / work.anchors;
    const AnchorTarget target = work.targets[i];
    const bool has_class = target.label > AnchorTarget::kBackground;
    terms[i] = 0;
    if (!has_class && work.ranks[i] >= work.thresholds[example]) return;

    const float share = work.quotas[example].share;
    const GpuIndex first = i * work.width;
    const float* row = work.predictions + first;
    const GpuIndex right = AnchorWork::kOffsets + static_cast<GpuIndex>(target.label);
    float loss = work.log_sums[i] - row[right];
    for (GpuIndex k = AnchorWork::kOffsets; k < work.width && gradient != nullptr; ++k) {
      gradient[first + k] = share * (expf(row[k] - work.log_sums[i]) - (k == right ? 1.0F : 0.0F));
    }
    for (GpuIndex k = 0; k < AnchorWork::kOffsets && has_class; ++k) {
      const float miss = row[k] - target.offsets[k];
      loss += box_weight * (fabsf(miss) < 1 ? miss * miss / 2 : fabsf(miss) - 0.5F);
      if (gradient != nullptr) gradient[first + k] = share * box_weight * scalar::within(miss, 1);
    }
    terms[i] = share * loss;
  }
};

}  // namespace holdfast
