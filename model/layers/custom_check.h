#pragma once

#include <string>
#include <vector>

#include "core/job/job.h"

namespace holdfast {

struct GradientFinding {
  /// The layer or the loss, as in messages.
  std::string subject;
  /// What is wrong with its gradient; empty if nothing is.
  std::string fault;
};

/// Tries each custom layer and loss of the job alone, on random values. Throws InputError if the
/// model cannot be built, or the user's code throws.
std::vector<GradientFinding> check_custom_gradients(const Job& job);

}  // namespace holdfast
