#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/log.h"
#include "core/provider/row_sketch.h"
#include "data/dataset.h"

namespace holdfast {

/// All that is wrong is that the training data has no example.
class NoExample : public InputError {
 public:
  using InputError::InputError;
};

struct DataSurvey {
  std::vector<FileStamp> train_files;
  /// 0 where neither the format nor the sample says.
  std::uint64_t train_examples = 0;
  std::uint64_t eval_examples = 0;
  /// `train_examples` if that is known, and otherwise what the sample suggests.
  std::uint64_t likely_train_examples = 0;
  /// Empty for a job with `data.window`.
  RowSketch train_rows;
  RowSketch eval_rows;
  /// A line for each source that was listed: "data.train: 4 files, 12.5 MB, CSV".
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// Makes the job ready for `open_dataset` of `splits`, reading no more than data/limits.h
/// allows, unless `data.window` has it read whole. It reads label maps, lists the files of a
/// source that has no listing, learns from the training data what the features still lack, and
/// checks a sample. It passes over a split that the job does not have. While it is slow, another
/// thread calls `progress` every few seconds.
///
/// Throws InputError, with all the problems that it found after those in `problems`, if there are
/// any.
DataSurvey survey_data(Job& job, std::span<const Split> splits, const Log& progress = {},
                       std::vector<std::string> problems = {});

/// Throws InputError, naming the key and both files, unless the two hold the same data.
void require_same_data(const std::vector<FileStamp>& saved, const std::vector<FileStamp>& found);
/// Throws InputError, naming the files that differ, if both sources have listings and those differ.
void require_same_files(const Source& saved, const Source& found);

}  // namespace holdfast
