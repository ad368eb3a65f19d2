#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/base/rows.h"
#include "core/job/job.h"
#include "core/params/layout.h"
#include "data/batch.h"

namespace holdfast {

/// The ids that one field of an id feature has had, repeats included.
struct IdCount {
  /// The feature's name, and a dot and the key if it has several.
  std::string field;
  std::uint64_t ids = 0;
  /// Those for which no table has a row.
  std::uint64_t unknown = 0;

  bool is_mostly_unknown() const { return 2 * unknown > ids; }
};

/// Counts the ids that a trained model does not know, and so takes for absent. For one thread.
class UnknownIdCounter {
 public:
  UnknownIdCounter(const Job& job, std::span<const TableLayout> tables);

  /// `batch` has the job's columns, and saved weights have filled in its `lookups`.
  void add(const Batch& batch, std::span<const Lookup> lookups);
  /// One for each field that a table reads, in the order of the features.
  std::span<const IdCount> counts() const { return counts_; }
  void reset();

 private:
  /// An id feature that tables read.
  struct ReadFeature {
    std::size_t column = 0;
    std::size_t first_count = 0;
    std::size_t fields = 0;
  };

  std::vector<std::vector<std::size_t>> columns_by_table_;
  std::vector<ReadFeature> features_;
  std::vector<IdCount> counts_;
  /// For each column, whether any table has each of its ids.
  std::vector<std::vector<std::uint8_t>> is_known_;
};

/// "unknown ids: city 3 of 1,000, user 12 of 1,000". Empty if there are none.
std::string summary_of_unknown_ids(std::span<const IdCount> counts);
/// Says what it means that a field `is_mostly_unknown`.
std::string unknown_ids_warning(const IdCount& count);
/// The summary, and a warning for each field that is mostly unknown.
std::vector<std::string> unknown_ids_report(std::span<const IdCount> counts);
/// A JSON object with `ids` and `unknown` for each field.
std::string unknown_ids_json(std::span<const IdCount> counts);

}  // namespace holdfast
