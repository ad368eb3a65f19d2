#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/record_source.h"
#include "data/series/time_columns.h"

namespace holdfast {

/// Gives the same records at each call. The keys must outlive the reader.
using OpenReader = std::function<std::unique_ptr<RecordReader>(std::span<const Key> keys)>;

/// The rows of one group of `data.window.group_by`.
struct Series {
  /// Its cell in each `group_by` column.
  std::vector<std::string> cells;
  std::size_t begin = 0;
  std::size_t end = 0;

  std::size_t size() const { return end - begin; }
};

/// The columns that a job with `data.window` reads, in memory: series after series, and each in the
/// order of time. With `order_by`, the order of the rows in the files makes no difference, and
/// each step of time that a series lacks gets an added row. That has no values but the series' own
/// and, for number features, the time. A long gap gets only the rows that share a window with a row
/// that was read.
class SeriesTable {
 public:
  /// Reads all the files. `files`, `job` and `listing` must outlive it. Throws InputError, naming
  /// the line, for a row that has no place in time, and as a RecordReader does.
  SeriesTable(const Files& files, const Job& job, std::string key, const Listing& listing);
  /// Takes records that are in no file, of which none may be damaged. `name` is for messages
  /// about them all. `job` and `open` must outlive it.
  SeriesTable(const Job& job, std::string name, const OpenReader& open,
              std::size_t most_added_rows = std::numeric_limits<std::size_t>::max());

  const std::string& key() const { return key_; }
  std::span<const Series> series() const { return series_; }
  std::size_t rows() const { return order_.size(); }
  std::size_t rows_read() const { return rows_read_; }
  /// Whether the `count` rows from `row` on have all been added for a gap.
  bool is_gap(std::size_t row, std::size_t count = 1) const;
  /// What the job or the training data says, or else what these rows do.
  const TimeStep& step() const { return step_; }
  /// Without `order_by` it counts rows, and all series end at the same time.
  double time(std::size_t row) const { return times_[order_[row]]; }
  /// Fills the record with each feature's keys in turn. Its texts last as long as the table.
  void get(std::size_t row, Record& record) const;
  /// The possible orders of the dates in a column of a calendar feature or of `order_by`.
  DateOrders date_orders(const std::string& column) const;

  /// How many rows were left out by `data.max_bad_records`.
  std::uint64_t damaged() const { return damaged_; }
  const std::string& format() const { return format_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  // For messages.
  /// `the series with store = "7"`.
  std::string name_of(const Series& series) const;
  /// "data.train: a.csv, line 12". It reads the file again to find out.
  std::string place_of(std::size_t row) const { return place_as_read(order_[row]); }
  /// Its cells of `order_by`, or for an added row the time that it stands for.
  std::string time_text(std::size_t row) const { return time_as_read(order_[row]); }

 private:
  /// One key's value in each row, in the order of the files.
  struct Cells {
    /// For a key that is a number: NaN if it is absent.
    std::vector<float> numbers;
    /// In their place, if the key takes doubles.
    std::vector<double> doubles;
    /// For any other: texts end to end, empty if they are absent.
    std::string letters;
    std::vector<std::uint32_t> ends;

    std::string_view text(std::size_t row) const;
  };
  /// Where a row was read.
  struct RowOrigin {
    std::uint32_t file = 0;
    std::uint32_t record = 0;
  };
  /// What a feature's key holds in an added row.
  struct KeyInGap {
    bool names_series = false;
    /// The column of `order_by` whose number or date it holds.
    std::optional<std::size_t> time_column;
  };

  SeriesTable(const Job& job, std::string key);

  void read_file(const Files& files, const ListedFile& listed, std::uint32_t file);
  /// `on_damage` is told the place of each record that is left out, and what is wrong with it.
  void read_rows(RecordReader& reader, std::uint32_t file,
                 const std::function<void(const std::string&)>& on_damage);
  void arrange_rows();
  void check_columns(const OpenFile& open);
  /// Empty if the record can be a row.
  std::string flaw_of(const Record& record) const;
  void append(const Record& record);
  TimeColumns read_times();
  void group_rows();
  void order_by_time(const Series& series, const TimeColumns& columns);
  void find_step(const TimeColumns& columns);
  /// Describes the first rows that do not fit the step. Empty if all do.
  std::string find_misstep(const TimeColumns& columns) const;
  void fill_gaps(const TimeColumns& columns);
  /// `next` is the row after the gap.
  void add_row(const Moment& time, std::size_t next, const TimeColumns& columns,
               std::span<const KeyInGap> keys);
  std::vector<KeyInGap> keys_in_gaps() const;
  std::string time_as_read(std::size_t row) const;
  std::string place_as_read(std::size_t row) const { return find_place_(origins_[row], keys_); }

  const Job& job_;
  const WindowSpec& window_;
  std::string key_;
  std::function<std::string(RowOrigin, std::span<const Key>)> find_place_;

  /// The features' keys, then `group_by`, then `order_by`.
  std::vector<Key> keys_;
  std::size_t feature_keys_ = 0;
  // In the order of the files, and then the added rows.
  std::vector<Cells> columns_;
  std::vector<RowOrigin> origins_;
  std::vector<double> times_;
  std::uint64_t bytes_ = 0;
  std::size_t rows_read_ = 0;
  std::size_t most_added_rows_ = std::numeric_limits<std::size_t>::max();
  /// For each added row, its Moment's `local`.
  std::vector<double> added_times_;
  TimeStep step_;

  /// For each row in the order of time, its place in the order of the files.
  std::vector<std::uint32_t> order_;
  std::vector<Series> series_;
  std::uint64_t damaged_ = 0;
  std::string first_damage_;
  std::string format_;
  std::vector<std::string> warnings_;
};

/// Throws InputError, naming `key`, if `bytes` are more than data/limits.h lets series take.
void require_room_for_series(const std::string& key, std::uint64_t bytes);

}  // namespace holdfast
