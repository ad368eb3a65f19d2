#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <vector>

#include "core/job/job.h"
#include "data/listing.h"

namespace holdfast {

struct Matches {
  std::vector<ListedFile> files;
  /// For each file, the hash of its path from the folder that its pattern names, without the
  /// endings that say how it was saved. Files that each hold a feature all have the same.
  std::vector<std::uint64_t> name_hashes;
  /// Markers, empty files and others that are no data, and were passed over.
  std::vector<std::string> strays;
  /// Of the strays that may have been meant as data.
  std::vector<std::string> warnings;
  /// Files that an earlier pattern had matched.
  std::size_t repeats = 0;
  /// One for each pattern that matches no file.
  std::vector<std::string> problems;
};

/// Finds a source's files: each pattern's in the order of their names. It stops searching a pattern
/// once that has `enough`. Messages begin with `key`. Throws Error if storage fails.
Matches find_files(const Files& files, const std::string& key, const Source& source,
                   const DataSpec& data,
                   std::size_t enough = std::numeric_limits<std::size_t>::max());

}  // namespace holdfast
