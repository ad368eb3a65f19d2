#pragma once

#include <optional>
#include <string>

#include "core/base/log.h"
#include "core/job/job.h"
#include "core/provider/recipe.h"

// A job with `data.follow` learns its features from its first segment alone, so that the model does
// not depend on how much had arrived when it began. These functions block, and throw InputError
// for a folder that is wrong.

namespace holdfast {

/// Gives the job what the work in `model_dir` has learnt, and returns that work's recipe. Nothing
/// if the job has yet to begin there. Throws InputError if that work is another job's.
std::optional<Recipe> resume_features(Job& job, const std::optional<std::string>& model_dir);

/// The path of the first segment that is whole. If there is none and `say` is set, it waits without
/// a deadline and says so. `began` is when the job did, in seconds since 1970.
std::string first_segment(const Job& job, double began, const Log& say);

/// Throws InputError if `init.from` was trained on a segment that is there now, which would be
/// scored as if it were new, unless the job allows leaks.
void require_unseen_segments(const Job& job);

/// Stands for the training data in a recipe, and is the same whatever has arrived.
inline std::vector<FileStamp> followed_stamps() { return {{.key = "data.train"}}; }

}  // namespace holdfast
