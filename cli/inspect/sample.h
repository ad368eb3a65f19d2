#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/inspect/profile.h"
#include "data/listing.h"

namespace holdfast {

/// What one pass over a FileSample has met.
struct SampleTally {
  std::uint64_t records = 0;
  std::uint64_t damaged = 0;
  /// The first few damaged records, each with its file and place.
  std::vector<std::string> damage;
  bool is_whole = true;
};

/// The records of some files: all of them, or an even sample of large files.
class FileSample {
 public:
  static constexpr std::uint64_t kUsualBytes = 64 << 20;

  /// What the largest file says of itself.
  struct Header {
    std::string description;
    std::string why_unsplittable;
    /// The number of records, if there is one file and it says so.
    std::optional<std::uint64_t> count;
    bool answers_to_any_name = false;
    std::vector<std::string> warnings;
    /// An empty profile for each key.
    std::vector<KeyProfile> profiles;
  };

  /// `found` is not empty. It reads about `bytes` of them.
  FileSample(const Files& files, std::span<const ListedFile> found,
             std::uint64_t bytes = kUsualBytes);

  Header read_header(const DataSpec& data) const;

  SampleTally read(const DataSpec& data, std::span<const Key> keys,
                   const std::function<void(const Record&)>& take) const;
  /// Shows each of `profiles` its key's fields.
  SampleTally profile(const DataSpec& data, std::span<KeyProfile> profiles) const;

 private:
  const Files& files_;
  std::uint64_t bytes_;
  std::vector<ListedFile> chosen_;
  bool has_all_files_;
};

}  // namespace holdfast
