#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/storage/files.h"
#include "data/dataset.h"

// An IDX file for each feature allows any record to be reached at once, so such data needs no
// windows: each epoch is a permutation of all of it.

namespace holdfast {

/// Whether the split is such files, and the job asks no more of them than shapes and `divide_by`.
bool suits_idx_dataset(const Files& files, const Job& job, Split split);

/// Throws as `open_dataset` does.
std::unique_ptr<Dataset> open_idx_dataset(const Job& job, Split split,
                                          std::span<const FileStamp> train_files);

struct IdxSurvey {
  std::uint64_t examples = 0;
  /// Only of training data.
  std::vector<FileStamp> stamps;
  std::vector<std::string> warnings;
};

/// Checks that the files are whole and fit the features. Throws InputError.
IdxSurvey survey_idx(const Files& files, const Job& job, Split split);

}  // namespace holdfast
