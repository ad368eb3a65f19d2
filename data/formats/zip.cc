#include "data/formats/zip.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "core/base/text.h"

namespace holdfast {
namespace {

constexpr std::size_t kEndBytes = 22;
constexpr std::size_t kLocatorBytes = 20;
constexpr std::size_t kEnd64Bytes = 56;
constexpr std::size_t kEntryBytes = 46;
constexpr std::size_t kLocalHeaderBytes = 30;
constexpr std::size_t kMaxCommentBytes = 0xFFFF;
constexpr std::uint64_t kMaxDirectoryBytes = 4 << 20;
/// In a 32-bit field: see the ZIP64 field.
constexpr std::uint64_t kElsewhere = 0xFFFFFFFF;

/// A complaint, to follow the file's name.
class ZipError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void require(bool holds) {
  if (!holds) throw ZipError("has a damaged ZIP directory");
}

std::string_view part(std::string_view bytes, std::size_t at, std::size_t count) {
  require(at <= bytes.size() && count <= bytes.size() - at);
  return bytes.substr(at, count);
}

std::uint64_t number(std::string_view bytes, std::size_t at, std::size_t width) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t value = 0;
  std::memcpy(&value, part(bytes, at, width).data(), width);
  return value;
}

std::string read_part(const DataFile& file, std::uint64_t offset, std::uint64_t count) {
  require(offset <= file.size() && count <= file.size() - offset);
  std::string bytes(count, '\0');
  file.read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

struct Directory {
  std::uint64_t members = 0;
  std::uint64_t bytes = 0;
  std::uint64_t offset = 0;
};

Directory find_directory(const DataFile& file) {
  const std::uint64_t tail_bytes =
      std::min<std::uint64_t>(file.size(), kLocatorBytes + kEndBytes + kMaxCommentBytes);
  const std::string tail = read_part(file, file.size() - tail_bytes, tail_bytes);
  const std::size_t end = tail.rfind("PK\5\6", tail.size() - std::min(tail.size(), kEndBytes));
  if (end == std::string::npos) throw ZipError("is truncated: it ends before its ZIP directory");
  if (end < kLocatorBytes || part(tail, end - kLocatorBytes, 4) != "PK\6\7") {
    return {number(tail, end + 10, 2), number(tail, end + 12, 4), number(tail, end + 16, 4)};
  }
  const std::string end64 = read_part(file, number(tail, end - kLocatorBytes + 8, 8), kEnd64Bytes);
  require(end64.starts_with("PK\6\6"));
  return {number(end64, 32, 8), number(end64, 40, 8), number(end64, 48, 8)};
}

void apply_zip64(std::string_view extras, ZipMember& member) {
  while (extras.size() >= 4) {
    const std::string_view extra = part(extras, 4, number(extras, 2, 2));
    if (number(extras, 0, 2) == 1) {
      std::size_t at = 0;
      for (std::uint64_t* field : {&member.bytes, &member.stored_bytes, &member.offset}) {
        if (*field == kElsewhere) *field = number(extra, 8 * at++, 8);
      }
    }
    extras.remove_prefix(4 + extra.size());
  }
}

ZipMember take_member(std::string_view& entries) {
  require(entries.starts_with("PK\1\2"));
  const std::string_view name = part(entries, kEntryBytes, number(entries, 28, 2));
  const std::string_view extras = part(entries, kEntryBytes + name.size(), number(entries, 30, 2));
  const std::uint64_t method = number(entries, 10, 2);
  if ((number(entries, 8, 2) & 1U) != 0) throw ZipError("is an encrypted ZIP file");
  if (method != 0 && method != 8) {
    throw ZipError(fmt::format("compresses {} by ZIP method {}, and only deflate can be read",
                               printable(name), method));
  }
  ZipMember member{.name = std::string(name),
                   .is_deflated = method == 8,
                   .crc = static_cast<std::uint32_t>(number(entries, 16, 4)),
                   .offset = number(entries, 42, 4),
                   .stored_bytes = number(entries, 20, 4),
                   .bytes = number(entries, 24, 4)};
  apply_zip64(extras, member);
  const std::size_t length = kEntryBytes + name.size() + extras.size() + number(entries, 32, 2);
  entries.remove_prefix(part(entries, 0, length).size());
  return member;
}

void skip_local_header(const DataFile& file, ZipMember& member) {
  const std::string header = read_part(file, member.offset, kLocalHeaderBytes);
  require(header.starts_with(kZipMagic));
  member.offset += kLocalHeaderBytes + number(header, 26, 2) + number(header, 28, 2);
  require(member.offset <= file.size() && member.stored_bytes <= file.size() - member.offset);
  require(member.is_deflated || member.bytes == member.stored_bytes);
}

std::vector<ZipMember> read_members(const DataFile& file) {
  const Directory directory = find_directory(file);
  if (directory.members > kMaxZipMembers) {
    throw ZipError(
        fmt::format("is a ZIP file of over {} members: unpack it", with_commas(kMaxZipMembers)));
  }
  require(directory.bytes <= kMaxDirectoryBytes);
  const std::string bytes = read_part(file, directory.offset, directory.bytes);
  std::string_view entries = bytes;
  std::vector<ZipMember> members;
  while (members.size() < directory.members) {
    skip_local_header(file, members.emplace_back(take_member(entries)));
  }
  return members;
}

/// A folder is empty. macOS adds a member __MACOSX/._NAME for each file.
bool is_beside_the_data(const ZipMember& member) {
  const std::string_view name =
      std::string_view(member.name).substr(member.name.find_last_of("/\\") + 1);
  return member.bytes == 0 || name.starts_with('.') || name.starts_with("README") ||
         name.starts_with("LICENSE") || member.name.starts_with("__MACOSX/");
}

}  // namespace

std::vector<ZipMember> read_zip_directory(const DataFile& file) {
  try {
    return read_members(file);
  } catch (const ZipError& complaint) {
    file.refuse(complaint.what());
  }
}

bool holds_arrays(const DataFile& file, std::string_view start) {
  const auto is_array = [](std::string_view name) { return name.ends_with(".npy"); };
  // The first member's name saves reading the directory twice.
  if (start.size() >= kLocalHeaderBytes &&
      is_array(start.substr(kLocalHeaderBytes, number(start, 26, 2)))) {
    return true;
  }
  return std::ranges::any_of(read_zip_directory(file), is_array, &ZipMember::name);
}

ZipMember data_member(const DataFile& file) {
  std::vector<ZipMember> members = read_zip_directory(file);
  for (const ZipMember& member : members) {
    if (member.name.starts_with("xl/")) file.refuse("is an Excel workbook: save its sheet as CSV");
    if (member.name == "content.xml") file.refuse("is an OpenDocument: save its sheet as CSV");
  }
  std::erase_if(members, is_beside_the_data);
  if (members.empty()) file.refuse("is a ZIP file with no data in it");
  if (members.size() > 1) {
    file.refuse(printable(
        fmt::format("is a ZIP file of {}, such as {} and {}: unpack it, and name those to read",
                    counted(members.size(), "file"), members[0].name, members[1].name)));
  }
  return std::move(members.front());
}

}  // namespace holdfast
