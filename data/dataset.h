#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>

#include "core/base/cursor.h"
#include "core/base/random.h"
#include "core/job/job.h"
#include "core/params/progress.h"
#include "core/provider/recipe.h"
#include "data/batch.h"

namespace holdfast {

/// A source's examples, cut into lanes. One thread at a time may read it.
class Dataset {
 public:
  virtual ~Dataset() = default;

  /// Fills `batch` with the requested examples and returns the cursor after them, which is dry as
  /// soon as the lane has none left: so a lane gives a short or empty slice only at its end. The
  /// lanes of an epoch hold every example once. Throws InputError for a bad record that may not be
  /// skipped and Error for a failed read, naming the file.
  virtual Cursor read(const SliceRequest& request, Batch& batch) = 0;

  /// The file that it has been opening or reading for longest; empty if none. Any thread may ask.
  virtual std::string waiting_for() const { return {}; }
};

enum class Split : std::uint8_t { train, eval };

/// Opens a job's data, which may take a while. One lane of evaluation data keeps the order of its
/// files. The job has been through `survey_data`. Throws as `read` does.
std::unique_ptr<Dataset> open_dataset(const Job& job, Split split);

/// Whether the job's periodic evaluations need a fair sample of `examples`. If so, evaluation data
/// that is dealt to several lanes is shuffled by `kEvaluationOrder`.
inline bool samples_evaluation(const Job& job, std::uint64_t examples) {
  return job.data.sampling == Sampling::fair && is_periodic(job.eval) && job.data.has_eval() &&
         job.eval.max_examples > 0 && examples > job.eval.max_examples;
}
inline constexpr RandomKey kEvaluationOrder(0);
/// For data that has not been counted.
inline constexpr std::uint64_t kAnyCount = std::numeric_limits<std::uint64_t>::max();

/// Whether the split is a holdout's part of `data.train`.
inline bool is_held_out(const DataSpec& data) { return data.holdout && data.eval.empty(); }

/// Where the split's records are.
const Source& source_of(const DataSpec& data, Split split);
/// The job key of that source.
std::string key_of(const DataSpec& data, Split split);

}  // namespace holdfast
