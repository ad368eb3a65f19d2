#pragma once

#include <string>

#include "base/clock.h"

namespace holdfast {

/// What a shell command prints. Throws InputError if it fails and Error if it outlasts `patience`.
/// Messages say `name`, never the command or its output: either may hold a secret.
std::string shell_output(const std::string& command, const std::string& name, Duration patience);

}  // namespace holdfast
