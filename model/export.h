#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/job.h"
#include "core/params/layout.h"
#include "core/storage/files.h"

// The bytes of an exported model. Nothing in them varies between runs.

namespace holdfast {

inline constexpr std::string_view kModelName = "model.json";
inline constexpr std::string_view kWeightsName = "model.safetensors";

/// One of those within `folder`, which may be empty.
inline std::string export_file(std::string_view folder, std::string_view name) {
  return std::string(folder) + (folder.empty() ? "" : "/") + std::string(name);
}

/// The start of model.safetensors, with its length prefix, for tables of so many `rows`. After it
/// come each table's ids, each dense tensor without the gaps, and each table's rows.
std::string safetensors_header(const ParameterLayout& layout,
                               std::span<const std::uint64_t> rows = {});

/// Offsets count from the start of the file.
struct TableExtent {
  std::uint64_t rows = 0;
  std::uint64_t ids_offset = 0;
  std::uint64_t rows_offset = 0;
};

/// Where a layout's tensors and tables are in a safetensors file.
struct ExportMap {
  std::vector<std::uint64_t> tensors;
  std::vector<TableExtent> tables;
};

/// Reads the header of a file that holds exactly the layout's tensors, in any order. Throws
/// InputError, naming `origin` and the tensor at fault.
ExportMap map_safetensors(const ReadableFile& file, const ParameterLayout& layout,
                          std::string_view origin);

/// Does that, and overwrites `weights`, which have room for the frozen ones. Returns where the
/// tables are.
std::vector<TableExtent> load_safetensors(const ReadableFile& file, const ParameterLayout& layout,
                                          std::span<float> weights, std::string_view origin);

struct StoredTensor {
  std::string name;
  /// Its dtype: "F32".
  std::string type;
  Shape shape;
  /// From the start of the file.
  std::uint64_t offset = 0;
};

/// Whether it begins as a safetensors file does.
bool is_safetensors(const ReadableFile& file);

/// The tensors of any safetensors file, by name. Throws InputError, naming `origin`.
std::vector<StoredTensor> list_safetensors(const ReadableFile& file, std::string_view origin);

/// The text of model.json: with the weights, all that prediction needs.
std::string model_json(const Job& job);

/// A job with the features and model of a model.json, no sources, and defaults for the rest. Throws
/// InputError, naming `origin`.
Job job_from_model_json(std::string_view json, std::string_view origin);

}  // namespace holdfast
