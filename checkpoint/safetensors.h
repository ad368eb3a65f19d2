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

/// The dtype of a table's "NAME.ids".
std::string id_type_of(const TableLayout& table);

/// The bytes of a dense tensor in an export.
std::size_t exported_bytes(const Parameter& tensor);

/// The dense tensors of an export, once for each of their names, in the order of their bytes. Wider
/// dtypes come first, so that every number is aligned.
struct DenseOrder {
  /// Throws InputError for a dtype that an export cannot hold.
  explicit DenseOrder(const ParameterLayout& layout);

  std::vector<Parameter> before_rows;
  /// Those whose dtype is narrower than a float.
  std::vector<Parameter> after_rows;
};

/// The start of model.safetensors, with its length prefix, for tables of so many `rows`. After it
/// come each table's ids, and then the dense tensors without the gaps, with each table's rows where
/// DenseOrder puts them.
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

/// Reads a tensor of F32, F16, BF16 or I64 into `values`, which have its size. Throws Error.
void read_floats(const ReadableFile& file, const StoredTensor& tensor, std::span<float> values);

}  // namespace holdfast
