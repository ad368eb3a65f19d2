#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "core/base/address.h"

namespace holdfast {

/// What the command line has said.
struct SiteFlags {
  /// Nothing means SageMaker's model directory.
  std::optional<std::string> model_dir;
  std::optional<std::string> host;
  std::optional<std::uint16_t> port;
};

/// Which model is served, and where.
struct Site {
  std::string model_dir;
  Address address;
};

/// Gives a variable of the environment, or nothing if it is unset or empty.
using Getenv = std::function<std::optional<std::string>(const char* name)>;

/// The address is loopback, unless --host names another or the model directory is SageMaker's real
/// one, in /opt/ml. Throws InputError, naming the variable.
Site choose_site(const SiteFlags& flags, const Getenv& getenv);

}  // namespace holdfast
