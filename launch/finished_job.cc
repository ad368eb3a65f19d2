#include "launch/finished_job.h"

#include "core/base/error.h"
#include "launch/supervisor/claim.h"

namespace holdfast {

std::optional<Result> result_of_finished(const Store& store, const PreparedJob& job) {
  try {
    return inspect_directory(store, job.recipe, *job.provider, {}, job.likely_train_examples)
        .finished;
  } catch (const InputError&) {
    return std::nullopt;  // The chief has refused the job, and says why.
  }
}

}  // namespace holdfast
