#pragma once

#include <string>
#include <string_view>
#include <vector>

// SageMaker's contract with a training container, which docs/platforms.md describes. Its folders
// are in /opt/ml, or in HOLDFAST_SAGEMAKER_ROOT.

namespace holdfast {

struct TrainOptions;

/// Fills in what the command line has left open, if SageMaker's folders are there and the job file
/// or the model directory is missing. It then changes the environment and the working directory, so
/// call it before any thread starts. Returns lines that say what it chose. Throws InputError.
std::vector<std::string> follow_sagemaker(TrainOptions& options);

}  // namespace holdfast
