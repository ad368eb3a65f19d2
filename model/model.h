#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/shape.h"
#include "job/job.h"
#include "model/parameters.h"
#include "model/trainable.h"

namespace holdfast {

struct LayerSummary {
  std::string name;
  /// As in the job file: "dense".
  std::string type;
  /// Of one example's result.
  Shape shape;
  /// Without the rows of its table.
  std::size_t parameters = 0;
  /// A place in the layout's tables.
  std::optional<std::size_t> table;
};

struct ModelSummary {
  ParameterLayout layout;
  /// Without the layout's gaps and tables.
  std::size_t parameter_count = 0;
  std::vector<LayerSummary> layers;
};

/// Checks the job's model, without making its tensors. Throws InputError, naming the layer at
/// fault.
ModelSummary describe_model(const Job& job);

/// The job's model on this processor or on the GPU of that ordinal, with memory for one slice and
/// the values of its frozen tensors. Throws as `describe_model` does, and Error if the memory or
/// the GPU cannot be had.
std::unique_ptr<Trainable> make_trainable(const Job& job, std::vector<float> frozen = {},
                                          std::optional<std::uint32_t> gpu = std::nullopt);

}  // namespace holdfast
