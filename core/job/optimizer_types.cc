#include "core/job/optimizer_types.h"

#include <cmath>

#include "core/base/error.h"
#include "core/job/ranges.h"

// Keras's optimizers, with its keys and defaults. Each is a class, and a line of
// `find_optimizer_type` at the end.

namespace holdfast {
namespace {

class Sgd final : public OptimizerType {
 public:
  std::string_view name() const override { return "sgd"; }
  void set_defaults(OptimizerSpec& spec) const override { spec.learning_rate.initial = 0.01; }
  void describe(Table& table, OptimizerSpec& spec) const override {
    table.optional("momentum", spec.momentum, kFraction);
    table.optional("nesterov", spec.nesterov, form::Flag{});
  }
  UpdateRule rule(const OptimizerSpec& spec) const override {
    if (spec.momentum == 0) return {.kind = UpdateRule::Kind::sgd};
    return {.kind = spec.nesterov ? UpdateRule::Kind::nesterov : UpdateRule::Kind::momentum,
            .momentum = static_cast<float>(spec.momentum)};
  }
  bool accumulates() const override { return false; }
};

class Adam : public OptimizerType {
 public:
  std::string_view name() const override { return "adam"; }
  void describe(Table& table, OptimizerSpec& spec) const override {
    table.optional("beta_1", spec.beta_1, kBelowOne);
    table.optional("beta_2", spec.beta_2, kBelowOne);
    table.optional("epsilon", spec.epsilon, kPositive);
  }
  UpdateRule rule(const OptimizerSpec& spec) const override {
    return {.kind = UpdateRule::Kind::adam,
            .one_minus_beta_1 = static_cast<float>(1 - spec.beta_1),
            .one_minus_square_decay = static_cast<float>(1 - spec.beta_2),
            .epsilon = static_cast<float>(spec.epsilon)};
  }
  bool accumulates() const override { return false; }
  double rate_correction(const OptimizerSpec& spec, Step step) const override {
    const auto power = static_cast<double>(step);
    return std::sqrt(1 - std::pow(spec.beta_2, power)) / (1 - std::pow(spec.beta_1, power));
  }
};

/// Every type has decoupled weight decay, so only the default differs from Adam.
class AdamW final : public Adam {
 public:
  std::string_view name() const override { return "adamw"; }
  void set_defaults(OptimizerSpec& spec) const override { spec.weight_decay = 0.004; }
};

class Adagrad : public OptimizerType {
 public:
  std::string_view name() const override { return "adagrad"; }
  void describe(Table& table, OptimizerSpec& spec) const override {
    table.optional("epsilon", spec.epsilon, kPositive);
    table.optional("initial_accumulator_value", spec.initial_accumulator_value, kNotNegative);
  }
  UpdateRule rule(const OptimizerSpec& spec) const override {
    return {.kind = UpdateRule::Kind::adagrad, .epsilon = static_cast<float>(spec.epsilon)};
  }
  bool accumulates() const override { return true; }
};

class RowwiseAdagrad final : public Adagrad {
 public:
  std::string_view name() const override { return "rowwise_adagrad"; }
  UpdateRule rule(const OptimizerSpec& spec) const override {
    return {.kind = UpdateRule::Kind::rowwise_adagrad, .epsilon = static_cast<float>(spec.epsilon)};
  }
};

class RmsProp final : public OptimizerType {
 public:
  std::string_view name() const override { return "rmsprop"; }
  void describe(Table& table, OptimizerSpec& spec) const override {
    table.optional("momentum", spec.momentum, kFraction);
    table.optional("rho", spec.rho, kBelowOne);
    table.optional("epsilon", spec.epsilon, kPositive);
  }
  UpdateRule rule(const OptimizerSpec& spec) const override {
    using Kind = UpdateRule::Kind;
    return {.kind = spec.momentum == 0 ? Kind::rmsprop : Kind::rmsprop_momentum,
            .momentum = static_cast<float>(spec.momentum),
            .one_minus_square_decay = static_cast<float>(1 - spec.rho),
            .epsilon = static_cast<float>(spec.epsilon)};
  }
  bool accumulates() const override { return false; }
};

class Ftrl final : public OptimizerType {
 public:
  std::string_view name() const override { return "ftrl"; }
  void describe(Table& table, OptimizerSpec& spec) const override {
    table.optional("initial_accumulator_value", spec.initial_accumulator_value, kNotNegative);
    table.optional("l1", spec.l1, kNotNegative);
    table.optional("l2", spec.l2, kNotNegative);
    table.optional("l2_shrinkage", spec.l2_shrinkage, kNotNegative);
    table.optional("beta", spec.beta, kNotNegative);
  }
  UpdateRule rule(const OptimizerSpec& spec) const override {
    return {.kind = UpdateRule::Kind::ftrl,
            .l1 = static_cast<float>(spec.l1),
            .l2 = static_cast<float>(spec.l2),
            .l2_shrinkage = static_cast<float>(spec.l2_shrinkage),
            .beta = static_cast<float>(spec.beta)};
  }
  bool accumulates() const override { return true; }
  /// FTRL computes each weight afresh from its m, so m must start at the value that gives it.
  float warm_m(const OptimizerSpec& spec, float weight) const override {
    if (weight == 0) return 0;
    const double curvature =
        ((std::sqrt(spec.initial_accumulator_value) + spec.beta) / spec.learning_rate.initial) +
        (2 * spec.l2);
    return static_cast<float>((-weight * curvature) - std::copysign(spec.l1, weight));
  }
};

template <class Optimizer>
const Optimizer kOptimizer;

/// Null for a number that is no enumerator.
const OptimizerType* find_optimizer_type(OptimizerSpec::Type type) {
  using enum OptimizerSpec::Type;
  // clang-format off
  switch (type) {
    case sgd:             return &kOptimizer<Sgd>;
    case adam:            return &kOptimizer<Adam>;
    case adamw:           return &kOptimizer<AdamW>;
    case adagrad:         return &kOptimizer<Adagrad>;
    case rmsprop:         return &kOptimizer<RmsProp>;
    case ftrl:            return &kOptimizer<Ftrl>;
    case rowwise_adagrad: return &kOptimizer<RowwiseAdagrad>;
  }
  // clang-format on
  return nullptr;
}

}  // namespace

const OptimizerType& optimizer_type(OptimizerSpec::Type type) {
  const OptimizerType* found = find_optimizer_type(type);
  expect(found != nullptr, "an optimizer is of a known type");
  return *found;
}

std::vector<const OptimizerType*> optimizer_types() {
  std::vector<const OptimizerType*> types;
  while (const auto* next = find_optimizer_type(static_cast<OptimizerSpec::Type>(types.size()))) {
    types.push_back(next);
  }
  return types;
}

}  // namespace holdfast
