#include "data/paths.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include <utility>
#include "core/storage/url.h"

namespace holdfast {
namespace {

bool is_among(std::string_view word, std::initializer_list<std::string_view> list) {
  return std::ranges::find(list, word) != list.end();
}

std::string_view last_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_decimal_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Takes the digits that `text` begins with, and returns them without leading zeros.
std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

/// Compares runs of digits as numbers. strverscmp would take "09" for a fraction, before "1".
bool is_naturally_before(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty()) {
    if (is_decimal_digit(a.front()) && is_decimal_digit(b.front())) {
      const std::string_view x = take_digits(a);
      const std::string_view y = take_digits(b);
      if (x != y) return std::pair(x.size(), x) < std::pair(y.size(), y);
    } else if (a.front() != b.front()) {
      return a < b;
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.size() < b.size();
}

}  // namespace

std::vector<FileEntry> in_order(std::vector<FileEntry> entries, FileOrder order) {
  if (order != FileOrder::natural) return entries;
  // The bytes decide between "01" and "1".
  const auto is_before = [](const std::string& a, const std::string& b) {
    return is_naturally_before(a, b) || (!is_naturally_before(b, a) && a < b);
  };
  std::ranges::sort(entries, is_before, &FileEntry::name);
  return entries;
}

std::string_view path_under(std::string_view pattern, std::string_view path) {
  pattern = without_final_slashes(pattern);
  const auto shared =
      static_cast<std::size_t>(std::ranges::mismatch(pattern, path).in1 - pattern.begin());
  const bool is_folder = shared == pattern.size() && path.substr(shared).starts_with('/');
  return path.substr(is_folder ? shared + 1 : path.substr(0, shared).rfind('/') + 1);
}

std::string extension_of(std::string_view path) {
  const std::size_t dot = path.find_last_of("./");
  std::string extension(dot != std::string_view::npos && path[dot] == '.' ? path.substr(dot + 1)
                                                                          : "");
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return extension;
}

std::string_view folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "" : path.substr(0, slash);
}

std::string_view without_endings(std::string_view path) {
  const auto drop_any_of = [&](std::initializer_list<std::string_view> endings) {
    const std::string ending = extension_of(path);
    if (!is_among(ending, endings)) return false;
    path.remove_suffix(ending.size() + 1);
    return true;
  };
  const auto drop_compression = [&] {
    drop_any_of({"gz", "gzip", "z", "zz", "zlib", "zst", "zstd", "bz2", "xz", "lz4", "snappy"});
  };
  // An archive's ending may stand in place of its table's.
  if (drop_any_of({"zip"})) {
    drop_any_of({"csv", "tsv", "txt", "json", "jsonl", "ndjson"});
    return path;
  }
  drop_compression();
  if (drop_any_of({"parquet"})) {
    drop_compression();
    return path;
  }
  // An ending with a digit in it may be all that tells two files apart.
  const std::string ending = extension_of(path);
  if (!ending.empty() && ending.find_first_of("0123456789") == std::string::npos) {
    path.remove_suffix(ending.size() + 1);
  }
  return path;
}

bool is_marker_name(std::string_view name) {
  return name.starts_with('.') || name.starts_with("_started_") ||
         name.starts_with("_committed_") || name.ends_with("_$folder$") ||
         is_among(name, {"_SUCCESS", "_temporary", "_metadata", "_common_metadata", "_delta_log",
                         "_change_data", "_spark_metadata", "__MACOSX", "__pycache__", "Thumbs.db",
                         "desktop.ini"}) ||
         is_among(extension_of(name), {"crc", "tmp"});
}

bool is_document_name(std::string_view name) {
  return name.starts_with("README") || name.starts_with("LICENSE") ||
         is_among(extension_of(name), {"md", "json", "pbtxt", "toml", "yaml", "yml", "html", "pdf",
                                       "py", "ipynb", "sh", "names"});
}

ImageName image_name_of(std::string_view path) {
  const std::string ending = extension_of(path);
  if (is_among(ending, {"jpg", "jpeg", "png"})) return ImageName::usual;
  if (is_among(ending, {"jfif", "jpe", "webp"})) return ImageName::readable;
  const bool is_foreign =
      is_among(ending, {"avif", "bmp", "gif", "heic", "heif", "jp2", "jxl", "tif",
                        "tiff", "pbm", "pgm", "pnm",  "ppm",  "svg", "ico", "tga",
                        "psd",  "dcm", "exr", "dng",  "cr2",  "cr3", "nef", "arw"});
  return is_foreign ? ImageName::foreign : ImageName::none;
}

std::string unescaped_path(std::string_view path) {
  return percent_decode(boost::replace_all_copy(std::string(path), "+", "%2B"));
}

bool is_partition(std::string_view folder) {
  const std::size_t equals = last_name_of(folder).find('=');
  return equals != std::string_view::npos && equals > 0;
}

std::vector<Partition> partitions_in_path(const ListedFile& file) {
  std::vector<Partition> partitions;
  std::string_view folder = folder_of(file.path);
  for (std::uint64_t level = 0; level < file.depth || is_partition(folder); ++level) {
    const std::string_view name = last_name_of(folder);
    folder = folder_of(folder);
    if (!is_partition(name)) continue;
    const std::size_t equals = name.find('=');
    const std::string_view value = name.substr(equals + 1);
    partitions.push_back(
        {.column = unescaped_path(name.substr(0, equals)),
         .value = value == "__HIVE_DEFAULT_PARTITION__" ? "" : unescaped_path(value)});
  }
  std::ranges::reverse(partitions);
  return partitions;
}

std::string_view class_folder_of(const ListedFile& file, const FolderSpec& spec) {
  const std::uint64_t levels = spec.class_folder == ClassFolder::first ? file.depth : 1;
  std::string_view found;
  std::string_view folder = folder_of(file.path);
  for (std::uint64_t level = 0; level < std::max<std::uint64_t>(levels, 1); ++level) {
    if (!spec.partitions || !is_partition(folder)) found = last_name_of(folder);
    folder = folder_of(folder);
  }
  return found;
}

}  // namespace holdfast
