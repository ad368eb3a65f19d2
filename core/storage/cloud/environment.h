#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>

#include "core/base/clock.h"

namespace holdfast {

/// What a process can learn about clouds without the network.
struct CloudEnvironment {
  /// Nothing for a variable that is unset or empty.
  std::function<std::optional<std::string>(const char* name)> variable;
  std::filesystem::path sysfs;

  static CloudEnvironment of_this_process();

  std::optional<std::string> first_of(std::initializer_list<const char*> names) const;
  /// Throws InputError unless the variable is unset or a number from `least` to 3,600.
  Duration seconds(const char* name, double least, double usual) const;
};

// The base URL of a cloud's metadata server, if a variable names one or this host is the cloud's.
// Elsewhere its address may be anybody's, and asking would cost every process a timeout.
std::optional<std::string> aws_metadata_server(const CloudEnvironment& environment);
std::optional<std::string> google_metadata_server(const CloudEnvironment& environment);

/// Nothing if the file is absent. Throws InputError if it is there and cannot be read.
std::optional<std::string> read_settings_file(const std::filesystem::path& file);

}  // namespace holdfast
