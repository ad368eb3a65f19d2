#pragma once

#include <optional>
#include <string>

#include "serve/responder.h"

namespace holdfast {

/// Why the clients of `before` could not go on with `after`, such as `needs the column "age"`.
/// Nothing if they could. Other threads may be using `before`.
std::optional<std::string> breaking_change(const Responder& before, const Responder& after);

}  // namespace holdfast
