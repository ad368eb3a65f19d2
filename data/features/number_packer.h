#pragma once

#include <memory>
#include <span>
#include <vector>

#include "data/features/packer.h"

namespace holdfast {

/// Whether the feature is a number that is worked out in doubles until it has been normalised.
bool is_in_doubles(const FeatureSpec& feature);
/// Whether it is a number that is normalised, and whose offsets and scales are still to be learnt.
bool lacks_statistics(const FeatureSpec& feature);

/// The packer of a number without a calendar, which also shows learners its values before they are
/// rounded to floats.
class NumberPacker : public Packer {
 public:
  // Each leaves the feature's values in `values`, or returns false if the record has a flaw.
  /// As the data has them, with NaN in gaps.
  virtual bool read_raw(std::span<const Field> fields, std::vector<double>& values) const = 0;
  virtual bool read_prepared(std::span<const Field> fields, std::vector<double>& values) const = 0;
};

/// Until its statistics are learnt, a number is not normalised. `feature` must outlive the result.
std::unique_ptr<NumberPacker> make_number_packer(const FeatureSpec& feature, bool is_weight);

}  // namespace holdfast
