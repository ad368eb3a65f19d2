#pragma once

#include <cstdint>
#include <span>

namespace holdfast {

/// The m of PyTorch's SGD until an update has had momentum. No update writes this value.
inline constexpr float kUnsetMomentum = -0.0F;

/// The numbers of one optimizer update. With weight w and g = gradient_scale·sum + penalty·w, the
/// next weight by Keras's rules is w - shrink·w - change:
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
///
/// By PyTorch's rules the next weight is weight_scale·w - rate·step. Only Adam has a weight_scale.
///
///     torch_sgd                                                step = g
///     torch_momentum     m = momentum·m + (1 - dampening)·g,
///                        or g if m is unset                    step = m
///     torch_nesterov     m likewise                            step = g + momentum·m
///     torch_adam         m and v as for adam                   step = m/(root_scale·√v + epsilon)
///     torch_amsgrad      also extra = max(extra, v)            Adam's step, with extra for v
///     torch_adagrad      v += g²                               step = g / (√v + epsilon)
///     torch_rmsprop      v as for rmsprop                      step = g / (√v + epsilon)
///     torch_centered     also extra += square_gain·(g - extra) likewise, with v - extra² for v
///     ..._momentum       m = momentum·m + either's step        step = m
///
/// The last three kinds have no state, and keep a weight's bits unless it changes:
///
///     mean_change        w -= sum / total_weight
///     mean_count         likewise, with the quotient rounded to a whole number
///     keep               w stays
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
    rowwise_adagrad,
    torch_sgd,
    torch_momentum,
    torch_nesterov,
    torch_adam,
    torch_amsgrad,
    torch_adagrad,
    torch_rmsprop,
    torch_rmsprop_momentum,
    torch_centered,
    torch_centered_momentum,
    mean_change,
    mean_count,
    keep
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
  float one_minus_dampening = 1;
  float square_decay = 0;
  float root_scale = 1;
  float weight_scale = 1;
  float total_weight = 1;

  bool operator==(const UpdateRule&) const = default;
  bool uses_m() const;
  bool uses_v() const;
  bool uses_extra() const;
  /// Whether a table's row has one v in all.
  bool is_rowwise() const;
};

/// What callers need to know about one kind of update.
struct UpdateTraits {
  bool uses_m;
  bool uses_v;
  bool uses_extra = false;
  /// The kind that updates a dense tensor in its place. A shard may cut such a tensor anywhere, so
  /// a kind with state for each row must name one with state for each weight.
  UpdateRule::Kind for_dense;
};

constexpr UpdateTraits traits_of(UpdateRule::Kind kind) {
  using enum UpdateRule::Kind;
  switch (kind) {
    case sgd:
    case torch_sgd:
    case mean_change:
    case mean_count:
    case keep:
      return {.uses_m = false, .uses_v = false, .for_dense = kind};
    case momentum:
    case nesterov:
    case torch_momentum:
    case torch_nesterov:
      return {.uses_m = true, .uses_v = false, .for_dense = kind};
    case adagrad:
    case rmsprop:
    case torch_adagrad:
    case torch_rmsprop:
      return {.uses_m = false, .uses_v = true, .for_dense = kind};
    case rowwise_adagrad:
      return {.uses_m = false, .uses_v = true, .for_dense = adagrad};
    case torch_centered:
      return {.uses_m = false, .uses_v = true, .uses_extra = true, .for_dense = kind};
    case torch_amsgrad:
    case torch_centered_momentum:
      return {.uses_m = true, .uses_v = true, .uses_extra = true, .for_dense = kind};
    case adam:
    case rmsprop_momentum:
    case ftrl:
    case torch_adam:
    case torch_rmsprop_momentum:
      break;
  }
  return {.uses_m = true, .uses_v = true, .for_dense = kind};
}

constexpr bool is_keras(UpdateRule::Kind kind) { return kind < UpdateRule::Kind::torch_sgd; }

/// Whether `kind` can update a table's rows, which have no room for extra state.
constexpr bool updates_rows(UpdateRule::Kind kind) {
  return kind < UpdateRule::Kind::mean_change && !traits_of(kind).uses_extra;
}

inline bool UpdateRule::uses_m() const { return traits_of(kind).uses_m; }
inline bool UpdateRule::uses_v() const { return traits_of(kind).uses_v; }
inline bool UpdateRule::uses_extra() const { return traits_of(kind).uses_extra; }
inline bool UpdateRule::is_rowwise() const { return traits_of(kind).for_dense != kind; }

/// Runs of one length. State that the rule does not use may be empty.
struct UpdateRuns {
  std::span<const float> gradient_sum;
  std::span<const float> weights;
  /// May be `weights`.
  std::span<float> next_weights;
  std::span<float> m;
  std::span<float> v;
  std::span<float> extra;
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
