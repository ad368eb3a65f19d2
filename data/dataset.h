#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/batch.h"
#include "base/cursor.h"
#include "job/job.h"

namespace holdfast {

/// A source's examples, cut into lanes. One thread at a time may use it.
class Dataset {
 public:
  virtual ~Dataset() = default;

  /// Fills `batch` with the requested examples and returns the cursor after them, which is dry as
  /// soon as the lane has none left: so a lane gives a short or empty slice only at its end. The
  /// lanes of an epoch hold every example once. Allocates nothing once it has served a lane.
  /// Throws InputError for a bad record and Error for a failed read, naming the file.
  virtual Cursor read(const SliceRequest& request, Batch& batch) = 0;
};

enum class Split : std::uint8_t { train, eval };

/// Opens a job's data, which may take a while. Evaluation data keeps the order of its files. Throws
/// as `read` does.
std::unique_ptr<Dataset> open_dataset(const Job& job, Split split);

/// Tells one data file's content from another's, wherever it lies.
struct FileStamp {
  /// The job key that names it, such as "data.train.image".
  std::string key;
  std::string path;
  std::uint64_t bytes = 0;
  std::uint64_t digest = 0;
};

struct DataSurvey {
  std::vector<FileStamp> train_files;
  /// 0 where the format does not say.
  std::uint64_t train_examples = 0;
  std::uint64_t eval_examples = 0;
};

/// Checks, quickly, that the files of a split exist, are whole and fit the features, and adds what
/// it learns to `survey`. Throws InputError with the key and the file.
void survey_data(const Job& job, Split split, DataSurvey& survey);

/// Throws InputError, naming the key and both files, unless the two hold the same data.
void require_same_data(const std::vector<FileStamp>& saved, const std::vector<FileStamp>& found);

}  // namespace holdfast
