#include "data/formats/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/base/error.h"
#include "data/formats/decompressor.h"
#include "data/formats/registry.h"
#include "data/formats/tfrecord_frame.h"
#include "data/formats/zip.h"

namespace holdfast {
namespace {

class NoRecords final : public RecordReader {
 public:
  Found next(Record& /*record*/) override { return Found::end; }
  std::string place() const override { return "offset 0"; }
  std::string damage() const override { return {}; }
};

class EmptyFile final : public RecordFile {
 public:
  std::string description() const override { return "empty"; }
  std::vector<std::string> keys() const override { return {}; }
  bool has(const Key& /*key*/) const override { return true; }
  bool holds_lists() const override { return true; }
  std::optional<std::uint64_t> count() const override { return 0; }
  std::unique_ptr<RecordReader> read(Block /*block*/,
                                     std::span<const Key> /*keys*/) const override {
    return std::make_unique<NoRecords>();
  }
};

Compression compression_of(const DataFile& file, std::string_view start) {
  // A TFRecord's length can begin like any header.
  if (start.size() < 2 || frame_length(start)) return Compression::none;
  if (start.starts_with(kZipMagic)) {
    return holds_arrays(file, start) ? Compression::none : Compression::zip;
  }
  if (const Compression kind = compression_by_signature(start); kind != Compression::none) {
    return kind;
  }
  const unsigned method = static_cast<std::uint8_t>(start[0]);
  const unsigned flags = static_cast<std::uint8_t>(start[1]);
  const bool is_zlib =
      (method & 0x8FU) == 8 && (flags & 0x20U) == 0 && ((method << 8U) | flags) % 31 == 0;
  return is_zlib ? Compression::zlib : Compression::none;
}

/// A user's format may be built on ZIP, zstd or the like, and its reader then wants the file as it
/// is. Readers never see gzip.
bool is_users_container(const FileHead& plain) {
  const Compression kind = compression_by_signature(plain.bytes);
  const bool is_container = plain.bytes.starts_with(kZipMagic) ||
                            (kind != Compression::none && kind != Compression::gzip);
  const auto recognises = [&](const Format& format) { return format.recognises(plain); };
  return is_container && std::ranges::any_of(custom_formats(), recognises);
}

std::string first_bytes(const DataFile& file, Compression compression) {
  ByteStream stream(file, {.compression = compression, .read_bytes = FileHead::kBytes});
  return std::string(stream.peek(FileHead::kBytes).substr(0, FileHead::kBytes));
}

/// In the order in which they are asked. The user's come first, or their text would pass for
/// tables.
std::vector<Format> list_formats() {
  std::vector<Format> all = custom_formats();
#define HOLDFAST_LIST_FORMAT(name) all.push_back(BuiltInFormats::name());
  HOLDFAST_FORMATS(HOLDFAST_LIST_FORMAT)
#undef HOLDFAST_LIST_FORMAT
  return all;
}

/// Names a remedy for common formats that cannot be read. Only files that no format has recognised
/// come here, so a new format needs no change to this list.
void refuse_foreign_format(const DataFile& file, std::string_view head) {
  struct Foreign {
    std::string_view magic;
    std::string_view complaint;
    std::size_t offset = 0;
  };
  constexpr std::array<Foreign, 6> kForeign{{
      {"\x89HDF", "is HDF5, which cannot be read: save its arrays with numpy.savez"},
      {"\xD0\xCF\x11\xE0", "seems to be an Excel workbook: save its sheet as CSV"},
      {"\x04\x22\x4D\x18", "is compressed with LZ4: unpack it with unlz4"},
      {"7z\xBC\xAF", "is a 7-Zip archive: unpack it"},
      {"Rar!\x1A", "is a RAR archive: unpack it"},
      {"ustar", "is a tar archive: unpack it", 257},
  }};
  for (const auto& [magic, complaint, offset] : kForeign) {
    if (head.substr(std::min(offset, head.size())).starts_with(magic)) file.refuse(complaint);
  }
}

}  // namespace

bool RecordFile::has(const Key& key) const {
  const std::vector<std::string> names = keys();
  return std::ranges::find(names, key.name) != names.end();
}

FileHead read_head(const DataFile& file, std::string_view encoding) {
  FileHead plain{.bytes = first_bytes(file, Compression::none), .encoding = std::string(encoding)};
  if (is_users_container(plain)) return plain;
  const Compression compression = compression_of(file, plain.bytes);
  if (compression == Compression::none) return plain;
  try {
    return {.bytes = first_bytes(file, compression),
            .compression = compression,
            .encoding = plain.encoding};
  } catch (const InputError&) {
    // Text can begin like zlib's header, as "x^" does.
    if (compression == Compression::zlib) return plain;
    throw;
  }
}

std::unique_ptr<RecordFile> open_records(const DataFile& file, const DataSpec& data) {
  const FileHead head = read_head(file, data.table.encoding);
  if (head.bytes.empty()) return std::make_unique<EmptyFile>();
  static const std::vector<Format> formats = list_formats();
  std::vector<std::string_view> names;
  for (const Format& format : formats) {
    if (format.recognises(head)) return format.open(file, head, data);
    names.push_back(format.name);
  }
  refuse_foreign_format(file, head.bytes);
  const auto start = std::as_bytes(std::span(head.bytes)).first(std::min(head.bytes.size(), 8UL));
  file.refuse(
      fmt::format("is in no known format ({}): it begins with the bytes {:02x}{}. If it is "
                  "text, name its encoding in data.encoding, such as \"utf-16le\"",
                  fmt::join(names, ", "), fmt::join(start, " "),
                  head.compression == Compression::none ? "" : " once inflated"));
}

}  // namespace holdfast
