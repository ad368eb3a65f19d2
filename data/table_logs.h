#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/storage/files.h"

namespace holdfast {

/// Knows which Parquet files still belong to a Delta Lake table. Its folder also keeps the files of
/// earlier versions, whose rows have been deleted or written anew. One thread at a time may use it.
class TableLogs {
 public:
  /// `files` must outlive it.
  explicit TableLogs(const Files& files) : files_(files) {}

  /// False if the file, found under the folder `root`, lies in a table whose latest version lacks
  /// it. Throws InputError for a table whose rows are not simply those of some of its files.
  bool is_current(const std::string& path, std::string_view root);

  /// Throws InputError unless `is_current` has been asked about each file of the tables that it has
  /// met in `root` or below.
  void require_all_found(std::string_view root) const;

 private:
  /// For the path of each file from the table's folder, whether it has been asked about.
  using Version = std::map<std::string, bool, std::less<>>;

  std::optional<Version> latest_version(const std::string& folder) const;

  const Files& files_;
  /// By folder; nothing for one that is no table.
  std::map<std::string, std::optional<Version>, std::less<>> tables_;
};

}  // namespace holdfast
