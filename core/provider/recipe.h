#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/job/job.h"
#include "core/provider/description.h"
#include "core/provider/row_sketch.h"

namespace holdfast {

/// Tells one file's or source's content from another's, wherever it lies.
struct FileStamp {
  /// The job key that names it, such as "data.train.image".
  std::string key;
  std::string path;
  std::uint64_t bytes = 0;
  std::uint64_t digest = 0;
};

/// What is being trained: all that a resumed job must agree with.
struct Recipe {
  Job job;
  ModelDescription model;
  std::vector<FileStamp> train_files;
  /// Tells one evaluation data from another. 0 if there is none, or it is not known.
  std::uint64_t eval_digest = 0;
  /// A sample of the rows that are trained on, for warm starts. Empty in format 1.
  RowSketch train_rows;
};

}  // namespace holdfast
