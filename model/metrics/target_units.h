#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/job/job.h"

namespace holdfast {

/// Undoes the scaling of a number feature.
class TargetUnits {
 public:
  /// Empty unless the feature is a number that is scaled.
  static std::optional<TargetUnits> of(const FeatureSpec& feature);

  /// `place` counts the values of an example, or of whole examples that lie end to end.
  double restore(double value, std::size_t place) const;
  /// What to take off restored values before they are squared or rounded to floats. It is 0 unless
  /// they are large beside their differences.
  double origin(std::size_t place) const { return in_doubles_ ? restore(0, place) : 0; }

 private:
  double divide_by_ = 1;
  bool in_doubles_ = false;
  Transform transform_ = Transform::none;
  std::vector<double> offsets_;
  std::vector<double> scales_;
};

}  // namespace holdfast
