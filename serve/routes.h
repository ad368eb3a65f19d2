#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "serve/errors.h"

namespace holdfast {

class ModelUpdater;
class ResponderPool;

struct RouteSettings {
  /// Without a name, the model answers to any.
  std::optional<std::string> model_name;
  /// Batch transform is told of it.
  std::uint32_t max_request_mb = 1;
};

/// SageMaker's routes, TensorFlow Serving's, and /metrics. `pool` and `updater` must outlive the
/// result.
HttpHandler make_routes(ResponderPool& pool, const ModelUpdater& updater, RouteSettings settings);

}  // namespace holdfast
