#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/job.h"
#include "data/record.h"
#include "data/series/series_table.h"

namespace holdfast {

/// A key or column of the data that the model was trained on.
struct InputColumn {
  std::string name;
  /// The first of the model's features that reads it, or null.
  const FeatureSpec* feature = nullptr;
  /// Only what is passed through may be left out.
  bool is_required = false;
};

/// What a request must hold. Any thread may read it.
class Inputs {
 public:
  /// `job` is a Predictor's `input_job`, and must outlive this. `trained` has the labels too.
  Inputs(const Job& job, const Job& trained);

  const Job& job() const { return job_; }
  /// Each feature's keys in turn.
  std::span<const Key> keys() const { return keys_; }
  /// The keys' distinct names, and those that `data.window` needs.
  std::span<const InputColumn> columns() const { return columns_; }
  /// The column's index in `columns`. Names match as a table's do.
  std::optional<std::size_t> find_column(std::string_view name) const;
  /// The columns that only training reads.
  std::span<const std::string> labels() const { return labels_; }
  /// The model's one feature, if all the others are passed through; or null.
  const FeatureSpec* only_feature() const { return only_feature_; }

  /// "age, city, ...": the required columns, for messages.
  std::string list() const;
  /// The end of a message, which says that `column` is not among the `present` names.
  std::string lacks(const InputColumn& column, std::vector<std::string> present) const;

 private:
  void add_column(const std::string& name, const FeatureSpec* feature, bool is_required);

  const Job& job_;
  std::vector<Key> keys_;
  std::vector<InputColumn> columns_;
  std::map<std::string, std::size_t, std::less<>> by_name_;
  std::map<std::string, std::size_t, std::less<>> by_loose_name_;
  std::vector<std::string> labels_;
  const FeatureSpec* only_feature_ = nullptr;
};

/// Is given the records of a request, at once or part after part. `name` is the part's, for
/// messages, and `open` takes keys that are the Inputs' columns.
using TakeRecords = std::function<void(const std::string& name, const OpenReader& open)>;

}  // namespace holdfast
