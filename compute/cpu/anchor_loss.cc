#include "compute/cpu/anchor_loss.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace holdfast {
namespace {

constexpr std::size_t kOffsets = std::tuple_size_v<decltype(AnchorTarget::offsets)>;

float log_sum_exp(std::span<const float> logits) {
  const float largest = std::ranges::max(logits);
  float sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  return largest + std::log(sum);
}

float smooth_l1(float miss) { return std::abs(miss) < 1 ? miss * miss / 2 : std::abs(miss) - 0.5F; }

}  // namespace

void AnchorLoss::score(const AnchorLossOp& step, std::span<float> losses,
                       std::span<float> gradient) {
  const std::size_t size = step.anchors * step.predictions.columns();
  expect(step.predictions.values().size() == losses.size() * size &&
             step.targets.size() == step.predictions.rows(),
         "each anchor of each example has a prediction and a target");
  std::ranges::fill(gradient, 0.0F);
  for (std::size_t example = 0; example < losses.size(); ++example) {
    AnchorLossOp one = step;
    one.predictions = {step.predictions.values().subspan(example * size, size),
                       step.predictions.columns()};
    one.targets = step.targets.subspan(example * step.anchors, step.anchors);
    losses[example] = static_cast<float>(
        score_example(one, gradient.empty() ? gradient : gradient.subspan(example * size, size)));
  }
}

double AnchorLoss::score_example(const AnchorLossOp& step, std::span<float> gradient) {
  const std::size_t width = step.predictions.columns();
  log_sums_.resize(step.anchors);
  negatives_.clear();
  double positives = 0;
  for (std::uint32_t anchor = 0; anchor < step.anchors; ++anchor) {
    const std::span<const float> logits = step.predictions.row(anchor).subspan(kOffsets);
    log_sums_[anchor] = log_sum_exp(logits);
    const std::int32_t label = step.targets[anchor].label;
    if (label > AnchorTarget::kBackground) ++positives;
    if (label != AnchorTarget::kBackground) continue;
    // A NaN is the worst of all: it must show in the loss, and it cannot be sorted.
    const float key = logits.front() - log_sums_[anchor];
    negatives_.emplace_back(std::isnan(key) ? -std::numeric_limits<float>::infinity() : key,
                            anchor);
  }
  const double divisor = std::max(positives, 1.0);
  const auto share = static_cast<float>(1 / divisor);
  const auto box_weight = static_cast<float>(step.box_weight);

  double loss = 0;
  const auto add_anchor = [&](std::size_t anchor) {
    const AnchorTarget& target = step.targets[anchor];
    const std::span<const float> row = step.predictions.row(anchor);
    const std::size_t right = kOffsets + static_cast<std::size_t>(target.label);
    loss += log_sums_[anchor] - row[right];
    for (std::size_t i = kOffsets; i < width && !gradient.empty(); ++i) {
      gradient[(anchor * width) + i] =
          share * (std::exp(row[i] - log_sums_[anchor]) - (i == right ? 1.0F : 0.0F));
    }
    for (std::size_t i = 0; i < kOffsets && target.label != AnchorTarget::kBackground; ++i) {
      const float miss = row[i] - target.offsets[i];
      loss += box_weight * smooth_l1(miss);
      if (gradient.empty()) continue;
      gradient[(anchor * width) + i] = share * box_weight * std::clamp(miss, -1.0F, 1.0F);
    }
  };
  for (std::size_t anchor = 0; anchor < step.anchors; ++anchor) {
    if (step.targets[anchor].label > AnchorTarget::kBackground) add_anchor(anchor);
  }
  const auto hardest = static_cast<std::ptrdiff_t>(std::min(
      std::ceil(step.negatives_per_positive * divisor), static_cast<double>(negatives_.size())));
  std::ranges::partial_sort(negatives_, negatives_.begin() + hardest);
  for (const auto& [key, anchor] : std::span(negatives_).first(hardest)) add_anchor(anchor);
  return loss / divisor;
}

}  // namespace holdfast
