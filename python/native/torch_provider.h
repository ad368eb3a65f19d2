#pragma once

#include <memory>

#include "core/provider/provider.h"
#include "python/native/callback.h"

namespace holdfast {

/// The description in what python/holdfast/_torch/description.py writes.
ModelDescription torch_description(const Json& json);

/// The PyTorch provider, whose model and data are on the other side of `python`.
std::unique_ptr<Provider> make_torch_provider(ModelDescription model, Callback python);

}  // namespace holdfast
