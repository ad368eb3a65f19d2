#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "checkpoint/saved_weights.h"
#include "core/storage/model_directory.h"

namespace holdfast {

/// What `init.from` holds cannot be used.
class BadWarmStart : public InputError {
 public:
  using InputError::InputError;
};

/// The weights that `init.from` names.
struct WarmStartSource {
  std::unique_ptr<ModelDirectory> directory;
  SavedWeights weights;
  /// The name of the model.json beside a safetensors file; empty if there is none.
  std::string model_json;
};

/// Gives the layout of a checkpoint that was stored without a description.
using DescribeLayout = std::function<ParameterLayout(const Job&)>;

/// `location` is a model directory, one of its checkpoints or exports, or a safetensors file. It
/// blocks, but reads no weights yet. Throws InputError if there is no model there.
WarmStartSource open_warm_start(const std::string& location, const DescribeLayout& describe);

/// What the weights were trained on, if their model directory is there to say.
std::optional<Recipe> recipe_of(const WarmStartSource& source);

}  // namespace holdfast
