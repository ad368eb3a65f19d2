#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/inspect/profile.h"

namespace holdfast {

/// What to write in a job file to read the records that were profiled.
struct Proposal {
  /// For `data.missing`.
  std::vector<std::string> missing;
  /// The lines of `[features]`.
  std::vector<std::string> features;
};

/// `lone_name` is for the key of a file that has only one, and answers to any name.
Proposal propose_features(std::span<const KeyProfile> profiles, std::string_view lone_name);

}  // namespace holdfast
