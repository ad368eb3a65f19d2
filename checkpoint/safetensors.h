#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/params/layout.h"
#include "core/storage/files.h"

namespace holdfast {

// The safetensors format. Nothing that is written varies between runs.

/// The start of model.safetensors, with its length prefix, for tables of so many `rows`. After it
/// come each table's ids, each dense tensor without the gaps, and each table's rows.
std::string safetensors_header(const ParameterLayout& layout,
                               std::span<const std::uint64_t> rows = {});

struct StoredTensor {
  std::string name;
  /// The dtype: "F32".
  std::string type;
  Shape shape;
  /// From the start of the file.
  std::uint64_t offset = 0;
};

/// Whether `file` begins as a safetensors file does.
bool is_safetensors(const ReadableFile& file);

/// The tensors of any safetensors file, by name. Throws InputError, naming `origin`.
std::vector<StoredTensor> list_safetensors(const ReadableFile& file, std::string_view origin);

/// The tensors of a file that must hold exactly the layout's, in any order. Throws InputError,
/// naming `origin` and the tensor at fault.
std::vector<StoredTensor> list_safetensors(const ReadableFile& file, const ParameterLayout& layout,
                                           std::string_view origin);

/// Reads a tensor of F32, F16 or BF16 into `values`, which have its size. Throws Error.
void read_floats(const ReadableFile& file, const StoredTensor& tensor, std::span<float> values);

}  // namespace holdfast
