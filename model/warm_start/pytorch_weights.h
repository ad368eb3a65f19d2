#pragma once

#include <span>
#include <vector>

#include "checkpoint/saved_weights.h"
#include "model/warm_start/pytorch_order.h"

// Safetensors files as others publish them: with PyTorch's names and layouts, or in 16 bits.

namespace holdfast {

enum class Naming : std::uint8_t { keras, pytorch };

/// Guesses the framework from the tensors' names alone.
Naming naming_of(const std::vector<StoredTensor>& tensors);

/// Leaves out what only PyTorch has a use for. `graph` is the model that is to take them: a file
/// does not say which of its layers are depthwise, or read a flattened image.
std::vector<TranslatedTensor> translate(const std::vector<StoredTensor>& tensors, Naming naming,
                                        const Graph& graph);

}  // namespace holdfast
