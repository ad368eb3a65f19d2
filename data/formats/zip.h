#pragma once

#include <cstdint>
#include <string>
#include <string_view>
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

inline constexpr std::string_view kZipMagic = "PK\3\4";
inline constexpr std::uint64_t kMaxZipMembers = 4096;

/// Throws InputError, naming the file.
std::vector<ZipMember> read_zip_directory(const DataFile& file);

/// Whether a ZIP file, which begins with `start`, is a .npz file. Throws as read_zip_directory
/// does.
bool holds_arrays(const DataFile& file, std::string_view start);

/// The one member of a ZIP file that is not empty, hidden, a README or a licence. Throws InputError
/// if there are none or several.
ZipMember data_member(const DataFile& file);

}  // namespace holdfast
