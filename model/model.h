#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compute/cuda/accelerator.h"
#include "core/base/log.h"
#include "core/base/shape.h"
#include "core/job/job.h"
#include "core/params/layout.h"
#include "model/trainable.h"

namespace holdfast {

struct LayerSummary {
  std::string name;
  /// As in the job file: "dense".
  std::string type;
  /// Whether its result is its input's memory, and so takes none of its own.
  bool is_view = false;
  /// The shape of one example's result.
  Shape shape;
  /// The number of its parameters, without the rows of its table.
  std::size_t parameters = 0;
  /// An index into the layout's tables.
  std::optional<std::size_t> table;
};

struct ModelSummary {
  ParameterLayout layout;
  /// The number of parameters, without the layout's gaps and tables.
  std::size_t parameter_count = 0;
  std::vector<LayerSummary> layers;
};

/// Checks the job's model, without making its tensors. Throws InputError, naming the layer at
/// fault.
ModelSummary describe_model(const Job& job);

/// A GPU for a model to compute on.
struct ModelGpu {
  std::shared_ptr<Accelerator> gpu;
  /// Whether the model is given its weights and gradient in the GPU's memory. If not, it copies
  /// them from and to the host's.
  bool holds_weights = false;
  /// Gets a line about each slow kernel, once for each shape. It may be empty.
  Log log;
};

/// The job's model on this processor or on a GPU, with memory for one slice and the values of its
/// frozen tensors. Throws as `describe_model` does, and Error if the memory cannot be had.
std::unique_ptr<Trainable> make_trainable(const Job& job, std::vector<float> frozen = {},
                                          std::optional<ModelGpu> gpu = std::nullopt);

}  // namespace holdfast
