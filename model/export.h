#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "job/job.h"
#include "model/parameters.h"

// The bytes of an exported model. Nothing in them varies between runs.

namespace holdfast {

/// The start of model.safetensors, with its length prefix. Each tensor's floats follow it in the
/// layout's order, without the gaps.
std::string safetensors_header(const ParameterLayout& layout);

/// Overwrites the flat vector `weights` from a whole safetensors file, which holds exactly the
/// layout's tensors in any order. Throws InputError, naming `origin` and the tensor at fault.
void load_safetensors(std::span<const std::byte> file, const ParameterLayout& layout,
                      std::span<float> weights, std::string_view origin);

struct StoredTensor {
  std::string name;
  /// Its dtype: "F32".
  std::string type;
  Shape shape;
};

inline constexpr std::size_t kSafetensorsSignBytes = 9;

/// Where the header ends, if `start`, of kSafetensorsSignBytes, is that of a safetensors file.
std::optional<std::uint64_t> safetensors_header_end(std::span<const std::byte> start);

/// The tensors of any safetensors file of `file_bytes`, by name. `start` reaches to the header's
/// end. Throws InputError, naming `origin`.
std::vector<StoredTensor> list_safetensors(std::span<const std::byte> start,
                                           std::uint64_t file_bytes, std::string_view origin);

/// The text of model.json: with the weights, all that prediction needs.
std::string model_json(const Job& job);

/// A job with the features and model of a model.json, no sources, and defaults for the rest. Throws
/// InputError, naming `origin`.
Job job_from_model_json(std::string_view json, std::string_view origin);

}  // namespace holdfast
