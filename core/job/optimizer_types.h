#pragma once

#include <string_view>
#include <vector>

#include "core/job/optimizer_spec.h"
#include "core/math/update.h"

namespace holdfast {

class Table;

/// All that differs between the types of optimizer, apart from their kernels in core/math/update.h.
/// It has no state, so any thread may use it.
class OptimizerType {
 public:
  virtual ~OptimizerType() = default;

  /// The optimizer's `type` in a job file.
  virtual std::string_view name() const = 0;
  /// Sets the defaults that differ from OptimizerSpec's own.
  virtual void set_defaults(OptimizerSpec& /*spec*/) const {}
  /// Names the keys that this type has besides those that all have.
  virtual void describe(Table& table, OptimizerSpec& spec) const = 0;

  /// The kernel and its constants. The numbers that change with each step are left to the caller.
  virtual UpdateRule rule(const OptimizerSpec& spec) const = 0;
  /// Whether the rule's v is a plain sum, which starts at `initial_accumulator_value` and not at 0.
  virtual bool accumulates() const = 0;
  /// What the learning rate is multiplied by in update number `step`, counting from 1.
  virtual double rate_correction(const OptimizerSpec& /*spec*/, Step /*step*/) const { return 1; }
  /// The initial value of the slot m for a warm-started weight.
  virtual float warm_m(const OptimizerSpec& /*spec*/, float /*weight*/) const { return 0; }
};

/// The result lasts as long as the program.
const OptimizerType& optimizer_type(OptimizerSpec::Type type);

/// Every type, in the order of the enumerators.
std::vector<const OptimizerType*> optimizer_types();

}  // namespace holdfast
