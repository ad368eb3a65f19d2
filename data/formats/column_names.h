#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "data/data_file.h"

namespace holdfast {

/// Finds a table's columns by name: spelt exactly, or else alike. Any thread may use it.
class ColumnNames {
 public:
  /// `file` must outlive it.
  ColumnNames(const DataFile& file, std::vector<std::string> names);

  /// Throws InputError, naming the file, if two columns fit equally well.
  std::optional<std::size_t> find(std::string_view name) const;

 private:
  const DataFile& file_;
  std::vector<std::string> names_;
  std::unordered_multimap<std::string, std::size_t> by_loose_name_;
};

}  // namespace holdfast
