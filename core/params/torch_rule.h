#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/math/update.h"
#include "core/params/layout.h"
#include "core/params/progress.h"

namespace holdfast {

/// What PyTorch does to one tensor of a layout with torch groups, as the rule for each update.
class TorchRule {
 public:
  /// `tensor` is an index in `layout.tensors`.
  TorchRule(const ParameterLayout& layout, std::size_t tensor);

  /// Sets the rule up for the update from `before` to `after`, whose slices weigh `weight` in all.
  void prepare(const Progress& before, const Progress& after, double weight);
  const UpdateRule& rule() const { return rule_; }
  /// The kind whose state the tensor keeps. An update's rule may use less of it.
  UpdateRule::Kind full_kind() const { return full_kind_; }
  /// The initial values of the rule's m and v.
  float first_m() const;
  float first_v() const;

 private:
  std::size_t tensor_;
  std::optional<std::uint32_t> group_index_;
  TorchGroup group_;
  UpdateRule::Kind full_kind_;
  UpdateRule rule_;
};

}  // namespace holdfast
