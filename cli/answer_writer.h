#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cli/command_output.h"
#include "cli/parquet_predictions.h"
#include "core/base/clock.h"
#include "model/predict/prediction_text.h"

namespace holdfast {

/// Throws InputError if standard output is a terminal and `format` is not text.
void check_output_format(std::string_view format);

/// Writes a command's answers to standard output, and tells standard error how far it has come.
/// For one thread. Its calls throw Error if the output cannot be written.
class AnswerWriter {
 public:
  /// `format` is "jsonl", "csv" or "parquet". `answers` and `output` must outlive it.
  AnswerWriter(std::string_view format, std::span<const Answer> answers, CommandOutput& output);

  /// Writes the answers as they stand, which are those for `records`. The size and the gaps of
  /// `lines` are those of the answers. False if the reader has gone.
  bool add(const Batch& records, const Batch& lines);
  /// Ends the output, and tells of unknown ids and skipped records.
  void finish(std::span<const IdCount> ids);

  std::uint64_t examples() const { return examples_; }
  /// With those that were skipped.
  std::uint64_t records() const { return examples_ + omitted_.total(); }

 private:
  TextFormat format_;
  std::span<const Answer> answers_;
  CommandOutput& output_;
  std::optional<ParquetPredictions> parquet_;
  std::string text_;
  std::uint64_t examples_ = 0;
  Omissions omitted_;
  Instant last_line_ = Instant::clock::now();
};

}  // namespace holdfast
