#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "model/predict/predictor.h"
#include "model/predict/table_field.h"
#include "model/predict/trained_model.h"

namespace holdfast {

/// Gives the row that a table has for each value of one field. For one thread at a time.
class VectorReader {
 public:
  /// The values are read from `columns`, one for each part of a cross, or if there are none from
  /// the field's own keys. `kept` columns are copied. It loads no other table, and the model's
  /// store must outlive it. Throws InputError.
  VectorReader(TrainedModel model, const TableField& field, std::span<const std::string> columns,
               std::span<const std::string> kept);

  /// A job whose only features are the field and the kept columns.
  const Job& input_job() const { return job_; }
  /// The columns that the values are read from.
  std::span<const std::string> columns() const { return columns_; }
  /// The value, or that of each part of a cross; the kept columns; and the "vector", which is null
  /// if the table has no row for the value. Their names are distinct.
  std::span<const Answer> answers() const { return answers_; }

  /// How many batches are worth giving to `prepare` at once.
  std::size_t batches_at_once() const { return weights_.batches_at_once(); }
  /// Reads the rows for batches with the features of `input_job`, which must last until the next
  /// call. Throws Error if the rows cannot be read.
  void prepare(std::span<const Batch> batches);
  /// Fills in the answers for one of them: a line for each value of each record, or one for a
  /// record that has none. Returns a batch without columns, whose size and gaps count those lines.
  Batch answer(std::size_t index);
  /// It has counted every batch that was prepared.
  const UnknownIdCounter& unknown_ids() const { return unknown_ids_; }

 private:
  void add_answer(Answer answer);
  /// `value` is a place among the batch's ids.
  void add_line(std::size_t index, std::size_t example, std::optional<std::size_t> value);

  std::vector<std::string> columns_;
  Job job_;
  /// The one table. Its one column is the field's place among the features of `job_`.
  std::vector<TableLayout> tables_;
  LoadedWeights weights_;
  IdFinder finder_;
  UnknownIdCounter unknown_ids_;
  std::span<const Batch> batches_;
  /// For each of those.
  std::vector<std::vector<Lookup>> lookups_;
  std::vector<Answer> answers_;
};

}  // namespace holdfast
