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
///     rowwise_adagrad    as adagrad, with one v for a row, to which the mean of its g² is added
///
/// FTRL has no change. With v' = v + g²:
///
///     m += g + 2·l2_shrinkage·w - (√v' - √v)·w / rate
///     w = (clamp(m, ±l1) - m) / ((√v' + beta) / rate + 2·l2)
struct UpdateRule {
  enum class Kind : std::uint8_t {
    sgd,
    momentum,
    nesterov,
    adam,
    adagrad,
    rmsprop,
    rmsprop_momentum,
    ftrl,
    rowwise_adagrad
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
  float l1 = 0;
  float l2 = 0;
  float l2_shrinkage = 0;
  float beta = 0;

  bool operator==(const UpdateRule&) const = default;
  bool uses_m() const {
    return kind != Kind::sgd && kind != Kind::adagrad && kind != Kind::rmsprop &&
           kind != Kind::rowwise_adagrad;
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
/// as zero. Any thread may call it. It does not take `rowwise_adagrad`.
void update_weights(const UpdateRule& rule, const UpdateRuns& runs);

/// The same in place, for each of `rows` that is not null. `gradient_sums` has an equal part for
/// each. A row is its weights, and then what the rule uses of m and v.
void update_rows(const UpdateRule& rule, std::span<const float> gradient_sums,
                 std::span<float* const> rows);

}  // namespace holdfast
