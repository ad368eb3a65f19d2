#include "model/metrics/target_units.h"

#include <cmath>

#include "core/job/features.h"

namespace holdfast {

std::optional<TargetUnits> TargetUnits::of(const FeatureSpec& feature) {
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  if (number == nullptr || is_calendar(feature)) return std::nullopt;
  TargetUnits units;
  units.divide_by_ = number->divide_by;
  units.transform_ = number->transform;
  if (feature.learnt && number->normalize != Normalize::none) {
    units.offsets_ = feature.learnt->offsets;
    units.scales_ = feature.learnt->scales;
    units.in_doubles_ = feature.learnt->in_doubles;
  }
  const bool is_scaled =
      units.divide_by_ != 1 || units.transform_ != Transform::none || !units.scales_.empty();
  return is_scaled ? std::optional(units) : std::nullopt;
}

double TargetUnits::restore(double value, std::size_t place) const {
  if (!scales_.empty()) {
    value = (value * scales_[place % scales_.size()]) + offsets_[place % scales_.size()];
  }
  if (transform_ == Transform::log1p) value = std::expm1(value);
  if (transform_ == Transform::signed_log1p) {
    value = std::copysign(std::expm1(std::abs(value)), value);
  }
  return value * divide_by_;
}

}  // namespace holdfast
