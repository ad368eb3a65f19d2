#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/rows.h"
#include "core/job/job.h"
#include "data/features/spelling.h"
#include "data/record.h"

namespace holdfast {

/// Hashes values to ids. Checkpoints and exports store those, and docs/data.md promises users how
/// they are made, so none of this may ever change.
class IdSpace {
 public:
  explicit IdSpace(std::string_view name);

  RowId of_text(std::string_view text) const;
  /// An integer has the id of its digits, so that a number is one id in every format.
  RowId of_integer(std::int64_t number) const;
  RowId of_index(std::uint64_t index) const;
  /// A bucket's id comes from its bounds and not its number, so that two ways to cut one key do not
  /// share rows.
  RowId of_interval(float low, float high) const;
  RowId of_combination(std::span<const RowId> parts) const;

 private:
  std::uint64_t seed_;
};

/// One of a key's values in one record.
struct IdValue {
  RowId id = 0;
  float weight = 1;
  /// An empty text or a NaN in a list. It gives no id, but has a place among the weights.
  bool is_absent = false;
};

/// What is wrong with a field, to follow its key's name.
using Complaint = std::optional<std::string>;

/// Turns one key's values into ids. Any thread may use it.
class IdMaker {
 public:
  IdMaker(const IdSource& source, const FeatureSpec& feature);

  const IdSpace& space() const { return space_; }
  /// Whether `text` is one value, which is hashed as it stands. It must not be empty.
  bool takes_as_is(std::string_view text) const { return is_plain_word(text) || exact_spelling_; }
  /// The id of a text that is one value. Nothing if it is blank, or may be a list.
  std::optional<RowId> of_lone_text(std::string_view text) const;
  /// The same for any text, or 0.
  RowId id_or_zero(std::string_view text) const {
    if (text.empty()) return 0;
    return takes_as_is(text) ? space_.of_text(text) : of_lone_text(text).value_or(0);
  }
  /// Appends the field's values to `values`.
  Complaint make(const Field& field, std::vector<IdValue>& values) const;
  /// The text of each value that `make` finds in the field, in order, with the absent ones.
  std::vector<std::string> texts_of(const Field& field) const;

 private:
  IdValue of_text(std::string_view text) const;
  template <class Real>
  Complaint make_of_reals(const std::vector<Real>& numbers, std::vector<IdValue>& values) const;
  Complaint make_intervals(const Field& field, std::vector<IdValue>& values) const;

  std::string feature_;
  std::string separator_;
  bool exact_spelling_;
  IdSpace space_;
  std::vector<float> boundaries_;
  /// One more than the boundaries, if there are any.
  std::vector<RowId> intervals_;
};

/// Multiplies the weight of each of `values` by its own in `weights`.
Complaint weigh(const Field& weights, std::string_view separator, std::span<IdValue> values);

}  // namespace holdfast
