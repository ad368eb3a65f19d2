#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/value.h"

namespace holdfast {

/// The settings, as for --set, that point a job file's `data.train` and `data.eval` at SageMaker's
/// channels, which are the folders in `channels`. A path that leads into one already is left alone.
/// The names of files, and patterns, are kept; anything else gives way to the whole channel.
std::vector<std::string> channel_settings(const Value& job_file,
                                          const std::filesystem::path& channels);

/// Whether the channel has a meaning of its own, so that a job need not name it.
bool is_known_channel(std::string_view name);

/// Whether any text in `document` is a path, or a pattern, that leads into the folder `channel`.
bool leads_into(const Value& document, const std::filesystem::path& channel);

}  // namespace holdfast
