#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "core/base/address.h"

namespace holdfast {

/// What the command line has said.
struct SiteFlags {
  /// Nothing means SageMaker's.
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

/// It is on loopback unless it is told otherwise or runs under SageMaker, which a moved root shows
/// that it does not. Throws InputError, naming the variable.
Site choose_site(const SiteFlags& flags, const Getenv& getenv);

}  // namespace holdfast
