#pragma once

#include <string>
#include <vector>

namespace holdfast {

/// The names of the variables in `entries` that --hostfile gives to every host: those of Holdfast,
/// the buckets and the libraries, less those that describe one host. `entries` is as `environ`.
std::vector<std::string> variables_to_pass(const char* const* entries);

/// Whether this process's variable of that name may be a key, a token, or a URL with a password.
bool is_secret_variable(const std::string& name);

}  // namespace holdfast
