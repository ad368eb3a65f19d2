#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/data_spec.h"
#include "core/storage/files.h"
#include "data/listing.h"

// What the names of files and folders say. Nothing here reads a file.

namespace holdfast {

/// What follows the last dot of the last name, in lower case.
std::string extension_of(std::string_view path);
/// All before the last slash; empty if there is none.
std::string_view folder_of(std::string_view path);
/// "2025/day_1.csv" for /logs/2025/day_1.csv, if the pattern is /logs or /logs/*/*.csv.
std::string_view path_under(std::string_view pattern, std::string_view path);

/// A folder's entries, which are sorted by their bytes, in the job's order.
std::vector<FileEntry> in_order(std::vector<FileEntry> entries, FileOrder order);

/// "day_1" for day_1.csv.gz and day_1.snappy.parquet. Holdouts hash it.
std::string_view without_endings(std::string_view path);

/// What file managers and data pipelines leave behind.
bool is_marker_name(std::string_view name);
/// Documents and scripts that people keep beside their data.
bool is_document_name(std::string_view name);

/// `usual` are .jpg, .jpeg and .png. `readable` are the other endings of formats that are decoded.
enum class ImageName : std::uint8_t { none, usual, readable, foreign };
ImageName image_name_of(std::string_view path);

/// Decodes %XX, as Hive and Delta Lake write it. A plus is itself.
std::string unescaped_path(std::string_view path);

/// Whether the last name in `folder` has the form of day=3.
bool is_partition(std::string_view folder);

struct Partition {
  std::string column;
  /// Empty if the rows have no value.
  std::string value;
};

/// The partitions under the file's root, and those in which the root directly lies or that it is;
/// the outermost first.
std::vector<Partition> partitions_in_path(const ListedFile& file);

/// The folder that names the class of an image; empty if all that could are partitions.
std::string_view class_folder_of(const ListedFile& file, const FolderSpec& spec);

}  // namespace holdfast
