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
  /// A new kind does not compile until `traits_of`, update.cc and the GPU have a case for it.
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
  float one_minus_beta_1 = 0;
  float one_minus_square_decay = 0;
  float epsilon = 0;
  float l1 = 0;
  float l2 = 0;
  float l2_shrinkage = 0;
  float beta = 0;

  bool operator==(const UpdateRule&) const = default;
  bool uses_m() const;
  bool uses_v() const;
  /// Whether a table's row has one v in all.
  bool is_rowwise() const;
};

/// What callers need to know about one kind of update.
struct UpdateTraits {
  bool uses_m;
  bool uses_v;
  /// The kind that updates a dense tensor in its place. A shard may cut such a tensor anywhere, so
  /// a kind with state for each row must name one with state for each weight.
  UpdateRule::Kind for_dense;
};

constexpr UpdateTraits traits_of(UpdateRule::Kind kind) {
  using enum UpdateRule::Kind;
  switch (kind) {
    case sgd:
      return {.uses_m = false, .uses_v = false, .for_dense = kind};
    case momentum:
    case nesterov:
      return {.uses_m = true, .uses_v = false, .for_dense = kind};
    case adagrad:
    case rmsprop:
      return {.uses_m = false, .uses_v = true, .for_dense = kind};
    case rowwise_adagrad:
      return {.uses_m = false, .uses_v = true, .for_dense = adagrad};
    case adam:
    case rmsprop_momentum:
    case ftrl:
      break;
  }
  return {.uses_m = true, .uses_v = true, .for_dense = kind};
}

inline bool UpdateRule::uses_m() const { return traits_of(kind).uses_m; }
inline bool UpdateRule::uses_v() const { return traits_of(kind).uses_v; }
inline bool UpdateRule::is_rowwise() const { return traits_of(kind).for_dense != kind; }

/// Runs of one length. State that the rule does not use may be empty.
struct UpdateRuns {
  std::span<const float> gradient_sum;
  std::span<const float> weights;
  /// May be `weights`.
  std::span<float> next_weights;
  std::span<float> m;
  std::span<float> v;
};

/// Aborts unless the runs have one length and the rule is not row-wise.
void check_update(const UpdateRule& rule, const UpdateRuns& runs);

/// One pass, in which each element's result depends on that element's values alone. Denormals count
/// as zero. Any thread may call it. The rule must not be row-wise.
void update_weights(const UpdateRule& rule, const UpdateRuns& runs);

/// Like `update_weights`, but in place and for each of `rows` that is not null. `gradient_sums` has
/// an equal part for each. A row is its weights, followed by what the rule uses of m and v.
void update_rows(const UpdateRule& rule, std::span<const float> gradient_sums,
                 std::span<float* const> rows);

}  // namespace holdfast
