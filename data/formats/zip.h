#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/data_file.h"

// The directory of a ZIP file, with ZIP64. Libraries hide where a member's bytes lie, and that is
// what lets lanes share a stored one.

namespace holdfast {

struct ZipMember {
  std::string name;
  bool is_deflated = false;
  std::uint32_t crc = 0;
  /// Where its bytes lie in the file.
  std::uint64_t offset = 0;
  std::uint64_t stored_bytes = 0;
  std::uint64_t bytes = 0;
};

inline constexpr std::uint64_t kMaxZipMembers = 4096;

/// Throws InputError, naming the file.
std::vector<ZipMember> read_zip_directory(const DataFile& file);

}  // namespace holdfast
