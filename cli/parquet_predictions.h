#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/columns/column_file.h"
#include "model/predict/predictor.h"

namespace holdfast {

/// Writes predictions as Parquet, with the columns of the CSV form and a row for each record. For
/// one thread at a time.
class ParquetPredictions {
 public:
  /// `answers` must outlive it. What `write` throws, its calls throw.
  ParquetPredictions(std::span<const Answer> answers,
                     std::function<void(std::span<const std::byte>)> write);

  /// Adds the batch that was predicted last. Throws InputError if a passthrough's value does not
  /// fit the type that its first row group had.
  void add(const Batch& batch);
  void finish();

 private:
  /// The rows of one column that are not written yet.
  struct Pending {
    std::string name;
    /// For cells, nothing until the first row group has shown it.
    std::optional<ColumnView::Type> type;
    std::vector<std::uint8_t> is_missing;
    std::vector<float> floats;
    std::vector<double> doubles;
    std::vector<Cell> cells;

    // The cells as they are written, unless that is as doubles.
    std::vector<std::int64_t> integers;
    std::string letters;

    ColumnView view();
    void lay_out(const Cell& cell);
  };

  /// With no example, the row has no values.
  void add_row(std::optional<std::size_t> example);
  void write_group();

  std::span<const Answer> answers_;
  std::vector<Pending> columns_;
  std::size_t rows_ = 0;
  std::size_t bytes_ = 0;
  std::unique_ptr<ParquetWriter> writer_;
};

}  // namespace holdfast
