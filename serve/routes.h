#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "serve/errors.h"

namespace holdfast {

class ResponderPool;

struct RouteSettings {
  /// Without a name, the model answers to any.
  std::optional<std::string> model_name;
  // What batch transform is told.
  std::size_t threads = 1;
  std::uint32_t max_request_mb = 1;
};

/// SageMaker's routes and TensorFlow Serving's. `pool` must outlive the result.
HttpHandler make_routes(ResponderPool& pool, RouteSettings settings);

}  // namespace holdfast
