#include "core/params/torch_rule.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/error.h"

namespace holdfast {
namespace {

UpdateRule::Kind kind_of(const TorchGroup& group, bool has_momentum) {
  using enum UpdateRule::Kind;
  switch (group.type) {
    case TorchGroup::Type::sgd:
      if (!has_momentum) return torch_sgd;
      return group.nesterov ? torch_nesterov : torch_momentum;
    case TorchGroup::Type::adam:
      return group.amsgrad ? torch_amsgrad : torch_adam;
    case TorchGroup::Type::adagrad:
      return torch_adagrad;
    case TorchGroup::Type::rmsprop:
      break;
  }
  if (group.centered) return has_momentum ? torch_centered_momentum : torch_centered;
  return has_momentum ? torch_rmsprop_momentum : torch_rmsprop;
}

UpdateRule::Kind kind_without_group(const Parameter& tensor) {
  using enum UpdateRule::Kind;
  if (!tensor.is_statistic) return keep;
  return tensor.dtype == "I64" ? mean_count : mean_change;
}

/// The rule for a tensor's update number `count`, from 1. As in PyTorch, each number is worked out
/// in doubles and rounded once.
UpdateRule group_rule(const TorchGroup& group, const GroupValues& values, double count,
                      double weight) {
  double rate = values.lr;
  double root_scale = 1;
  if (group.type == TorchGroup::Type::adam) {
    rate /= 1 - std::pow(values.momentum, count);
    root_scale /= std::sqrt(1 - std::pow(values.square_decay, count));
  } else if (group.type == TorchGroup::Type::adagrad) {
    rate /= 1 + ((count - 1) * values.lr_decay);
  }
  const double coupled = group.decoupled_weight_decay ? 0 : values.weight_decay;
  const double decoupled = group.decoupled_weight_decay ? values.weight_decay : 0;
  // Without any epsilon, the zeros between tensors would be divided by zero.
  constexpr float kLeastEpsilon = std::numeric_limits<float>::min();
  return {.kind = kind_of(group, group.has_momentum && values.momentum != 0),
          .gradient_scale = static_cast<float>((group.maximize ? -1 : 1) / weight),
          .penalty = static_cast<float>(coupled),
          .rate = static_cast<float>(rate),
          .momentum = static_cast<float>(values.momentum),
          .one_minus_beta_1 = static_cast<float>(1 - values.momentum),
          .one_minus_square_decay = static_cast<float>(1 - values.square_decay),
          .epsilon = std::max(static_cast<float>(values.eps), kLeastEpsilon),
          .one_minus_dampening = static_cast<float>(1 - values.dampening),
          .square_decay = static_cast<float>(values.square_decay),
          .root_scale = static_cast<float>(root_scale),
          .weight_scale = static_cast<float>(1 - (values.lr * decoupled))};
}

}  // namespace

TorchRule::TorchRule(const ParameterLayout& layout, std::size_t tensor)
    : tensor_(tensor),
      group_index_(layout.tensors[tensor].torch_group),
      group_(group_index_ ? layout.torch_groups.at(*group_index_) : TorchGroup()),
      full_kind_(group_index_ ? kind_of(group_, group_.has_momentum)
                              : kind_without_group(layout.tensors[tensor])) {}

void TorchRule::prepare(const Progress& before, const Progress& after, double weight) {
  const Step count = updates_of(after, tensor_);
  if (count == updates_of(before, tensor_)) {
    rule_ = {.kind = UpdateRule::Kind::keep};
  } else if (group_index_) {
    expect(*group_index_ < after.groups.size(), "a slice with examples has its groups' values");
    rule_ = group_rule(group_, after.groups[*group_index_], static_cast<double>(count), weight);
  } else {
    rule_ = {.kind = full_kind_, .total_weight = static_cast<float>(weight)};
  }
}

float TorchRule::first_m() const {
  return group_.type == TorchGroup::Type::sgd ? kUnsetMomentum : 0;
}

float TorchRule::first_v() const {
  const bool accumulates = group_.type == TorchGroup::Type::adagrad;
  return accumulates ? static_cast<float>(group_.initial_accumulator_value) : 0;
}

}  // namespace holdfast
