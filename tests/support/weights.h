#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "checkpoint/safetensors.h"
#include "tests/support/text_as_file.h"

namespace holdfast {

/// The flat vector and the frozen tensors in the bytes of a safetensors file. Throws InputError.
inline std::vector<float> weights_in(std::string_view bytes, const ParameterLayout& layout,
                                     std::string_view origin) {
  const TextAsFile file(bytes);
  const std::vector<StoredTensor> stored = list_safetensors(file, layout, origin);
  std::vector<float> weights(layout.whole_size());
  for (const Parameter& tensor : layout.all_tensors()) {
    read_floats(file, *std::ranges::find(stored, tensor.name, &StoredTensor::name),
                std::span(weights).subspan(tensor.offset, element_count(tensor.shape)));
  }
  return weights;
}

}  // namespace holdfast
