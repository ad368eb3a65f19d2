#pragma once

#include <string>
#include <vector>

#include "core/job/job.h"

namespace holdfast {

/// Two sequence features that a layer joins step by step, so that they must be equally long.
struct JoinedSequences {
  std::string layer;
  std::string first;
  std::string second;
};

std::vector<JoinedSequences> joined_sequences(const Job& job);

}  // namespace holdfast
