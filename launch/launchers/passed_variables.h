#pragma once

#include <string>
#include <vector>

namespace holdfast {

/// The names of the variables in `entries` that --hostfile gives to every host: those of Holdfast,
/// the buckets and the libraries, less those that describe one host. `entries` is as `environ`.
std::vector<std::string> variables_to_pass(const char* const* entries);

}  // namespace holdfast
