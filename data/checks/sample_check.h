#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/provider/row_sketch.h"
#include "data/checks/sample.h"

namespace holdfast {

/// What a split's sample has shown.
struct Verdicts {
  std::vector<std::string> problems;
  std::vector<std::string> warnings;
  /// Warnings that count skipped records, which a check that sees more of them replaces.
  std::vector<std::string> skips;
  /// The sample had every record.
  bool is_whole = false;
  /// It had no example, which is the last of the `problems`, and no more damage than is allowed.
  bool is_empty = false;
  /// The examples in all of the split; 0 if that is not known.
  std::uint64_t examples = 0;
  /// The examples that the sample suggests. That is too few if the sample has only the beginnings
  /// of its blocks.
  std::uint64_t likely_examples = 0;
  /// Of the sample's examples, as the features' keys read them.
  RowSketch rows;
  /// "TFRecord of Examples (gzip)".
  std::string format;
};

/// Checks what needs no record to be decoded: the files' formats, columns and shapes.
void check_keys(const Sample& sample, const Job& job, Split split, Verdicts& verdicts);

/// Decodes the sample as training would. Throws as a RecordReader does.
void check_records(const Sample& sample, const Job& job, Split split, Verdicts& verdicts);

}  // namespace holdfast
