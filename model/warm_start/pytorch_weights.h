#pragma once

#include <span>
#include <vector>

#include "core/storage/files.h"
#include "model/export.h"
#include "model/warm_start/pytorch_order.h"

// Safetensors files as others publish them: with PyTorch's names and layouts, or in 16 bits.

namespace holdfast {

enum class Naming : std::uint8_t { keras, pytorch };

/// A tensor of a file, and what it is called here.
struct TranslatedTensor {
  StoredTensor stored;
  /// With Keras's name and shape, and F32 if it is of floats.
  StoredTensor shown;
  /// Whether it is a kernel that is stored as [outputs, inputs, ...], not as [..., inputs,
  /// outputs].
  bool has_outputs_first = false;
  /// Of such a kernel's inputs.
  VectorOrder inputs;
  /// Of such a kernel's outputs, or of a vector.
  VectorOrder outputs;
};

/// Told from the names alone.
Naming naming_of(const std::vector<StoredTensor>& tensors);

/// Leaves out what only PyTorch has a use for. `graph` is the model that is to take them: a file
/// does not say which of its layers are depthwise, or read a flattened image.
std::vector<TranslatedTensor> translate(const std::vector<StoredTensor>& tensors, Naming naming,
                                        const Graph& graph);

/// `values` has the size of this tensor, which is shown as F32. Blocks, and throws Error.
void read_translated(const ReadableFile& file, const TranslatedTensor& tensor,
                     std::span<float> values);

}  // namespace holdfast
