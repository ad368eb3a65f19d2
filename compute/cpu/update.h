#pragma once

#include <cstdint>
#include <span>

namespace holdfast {

/// The numbers of one optimizer update. With weight w and g = gradient_scale·sum + penalty·w, the
/// next weight is w - shrink·w - change:
///
///     sgd                                                      change = rate·g
///     momentum           m = momentum·m - rate·g               change = -m
///     nesterov           m = momentum·m - rate·g               change = rate·g - momentum·m
///     adam               m += mean_gain·(g - m)
///                        v += square_gain·(g² - v)             change = rate·m / (√v + epsilon)
///     adagrad            v += g²                               change = rate·g / √(v + epsilon)
///     rmsprop            v += square_gain·(g² - v)             change = rate·g / √(v + epsilon)
///     rmsprop_momentum   m = momentum·m + rmsprop's change     change = m
struct UpdateRule {
  enum class Kind : std::uint8_t {
    sgd,
    momentum,
    nesterov,
    adam,
    adagrad,
    rmsprop,
    rmsprop_momentum
  };

  Kind kind = Kind::sgd;
  float gradient_scale = 1;
  float penalty = 0;
  float shrink = 0;
  float rate = 0;
  float momentum = 0;
  float mean_gain = 0;
  float square_gain = 0;
  float epsilon = 0;

  bool uses_m() const {
    return kind != Kind::sgd && kind != Kind::adagrad && kind != Kind::rmsprop;
  }
  bool uses_v() const {
    return kind != Kind::sgd && kind != Kind::momentum && kind != Kind::nesterov;
  }
};

/// Runs of one length. State that the rule does not use may be empty.
struct UpdateRuns {
  std::span<const float> gradient_sum;
  std::span<const float> weights;
  /// May be `weights`.
  std::span<float> next_weights;
  std::span<float> m;
  std::span<float> v;
};

/// One pass, in which each element's result depends on that element's values alone. Denormals count
/// as zero. Any thread may call it.
void update_weights(const UpdateRule& rule, const UpdateRuns& runs);

}  // namespace holdfast
