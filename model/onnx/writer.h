#pragma once

#include <cstdint>
#include <string>

#include "core/storage/store.h"
#include "model/onnx/model.h"

namespace holdfast {

/// The longest message that protobuf can read.
inline constexpr std::uint64_t kMostOnnxBytes = (std::uint64_t{1} << 31U) - 1;

struct OnnxFiles {
  std::uint64_t model_bytes = 0;
  /// The name of the file with the large tensors; empty if the model holds them itself.
  std::string data_name;
  std::uint64_t data_bytes = 0;
};

/// Writes the file `name` in bounded memory. If it would be longer than `most_bytes`, the large
/// tensors go to `name`.data as ONNX's external data. Neither file is replaced until both have been
/// written. Throws Error.
OnnxFiles write_onnx(const OnnxModel& model, Store& store, const std::string& name,
                     std::uint64_t most_bytes = kMostOnnxBytes);

}  // namespace holdfast
