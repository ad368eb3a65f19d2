#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "cli/inspect/profile.h"
#include "cli/inspect/target.h"

namespace holdfast {

/// What a proposed job does with a column other than its target.
struct ColumnPlan {
  enum class Use : std::uint8_t {
    unused,
    /// It names its row, and is copied to the predictions.
    row_name,
    number,
    /// A number with a long tail.
    skewed,
    /// Few values, each of many rows.
    category,
    /// Many values, some of which are rare.
    id,
    /// Ids with "|" between them.
    list,
    date,
    /// Several numbers in each record.
    array,
  };

  const KeyProfile* profile = nullptr;
  /// As the job file spells it.
  std::string name;
  Use use = Use::unused;
  /// Why it is no input, to follow its name.
  std::string reason;
  /// Its words for no value, which `data.missing` must list.
  std::vector<std::string> missing;
  /// A whole number may be a code, such as a month or a floor, so it is read both ways.
  bool is_category_too = false;
  /// Enough rows lack the number for that to tell something.
  bool has_telling_gaps = false;

  bool is_number() const { return use == Use::number || use == Use::skewed; }
  bool is_input() const { return use != Use::unused && use != Use::row_name; }
};

/// `profile` must outlive the plan.
ColumnPlan plan_column(const KeyProfile& profile, bool is_first, const TargetPlan& target);

/// Finds out whether a column is the target under other names, as "alive" is beside "survived".
class CopyFinder {
 public:
  void add(const Field& column, const Field& target);
  /// Whether each value of the one has always come with the same value of the other.
  bool is_copy() const;

 private:
  /// From column to target and back, by the hashes of the texts.
  std::unordered_map<std::size_t, std::size_t> forward_;
  std::unordered_map<std::size_t, std::size_t> backward_;
  std::uint64_t confirmations_ = 0;
  bool is_refuted_ = false;
};

}  // namespace holdfast
