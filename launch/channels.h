#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "job/value.h"

namespace holdfast {

/// The settings, as for --set, that point a job file's `data.train` and `data.eval` at SageMaker's
/// channels, which are the folders in `channels`. A path that leads into one already is left alone.
/// The names of files, and patterns, are kept; anything else gives way to the whole channel.
std::vector<std::string> channel_settings(const Value& job_file,
                                          const std::filesystem::path& channels);

}  // namespace holdfast
