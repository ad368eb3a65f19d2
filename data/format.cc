#include "data/format.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/formats/tfrecord_frame.h"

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
  std::optional<std::uint64_t> count() const override { return 0; }
  std::unique_ptr<RecordReader> read(Block /*block*/,
                                     std::span<const Key> /*keys*/) const override {
    return std::make_unique<NoRecords>();
  }
};

Compression guess_compression(std::string_view start) {
  // A TFRecord's length can begin like either header.
  if (start.size() < 2 || frame_length(start)) return Compression::none;
  if (start.starts_with("\x1F\x8B")) return Compression::gzip;
  const unsigned method = static_cast<std::uint8_t>(start[0]);
  const unsigned flags = static_cast<std::uint8_t>(start[1]);
  const bool is_zlib =
      (method & 0x8FU) == 8 && (flags & 0x20U) == 0 && ((method << 8U) | flags) % 31 == 0;
  return is_zlib ? Compression::zlib : Compression::none;
}

std::string first_bytes(const DataFile& file, Compression compression) {
  ByteStream stream(file, {.compression = compression, .read_bytes = FileHead::kBytes});
  return std::string(stream.peek(FileHead::kBytes).substr(0, FileHead::kBytes));
}

}  // namespace

bool RecordFile::has(const Key& key) const {
  const std::vector<std::string> names = keys();
  return std::ranges::find(names, key.name) != names.end();
}

FileHead read_head(const DataFile& file) {
  FileHead plain{.bytes = first_bytes(file, Compression::none)};
  const Compression compression = guess_compression(plain.bytes);
  if (compression == Compression::none) return plain;
  try {
    return {.bytes = first_bytes(file, compression), .compression = compression};
  } catch (const InputError&) {
    // Text can begin like zlib's header, as "x^" does.
    if (compression == Compression::zlib) return plain;
    throw;
  }
}

std::unique_ptr<RecordFile> open_records(const DataFile& file, const DataSpec& data) {
  const FileHead head = read_head(file);
  if (head.bytes.empty()) return std::make_unique<EmptyFile>();
  std::vector<std::string_view> names;
  for (const Format& format : formats()) {
    if (format.recognises(head)) return format.open(file, head, data);
    names.push_back(format.name);
  }
  const auto start = std::as_bytes(std::span(head.bytes)).first(std::min(head.bytes.size(), 8UL));
  file.refuse(fmt::format("is in no known format ({}): it begins with the bytes {:02x}{}",
                          fmt::join(names, ", "), fmt::join(start, " "),
                          head.compression == Compression::none ? "" : " once inflated"));
}

}  // namespace holdfast
