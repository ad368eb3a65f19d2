#include "data/formats/idx_format.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "data/formats/idx.h"
#include "data/limits.h"

namespace holdfast {
namespace {

constexpr std::string_view kKey = "values";

template <class Element>
void convert(std::string_view bytes, Field& field) {
  const auto* const elements = reinterpret_cast<const std::byte*>(bytes.data());
  const auto fill = [&]<class Number>(std::vector<Number>& numbers) {
    numbers.resize(bytes.size() / sizeof(Element));
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): they are numbers
      numbers[i] = static_cast<Number>(load_big_endian<Element>(elements + (i * sizeof(Element))));
    }
  };
  if constexpr (std::is_integral_v<Element>) {
    field.type = Field::Type::integers;
    fill(field.integers);
  } else {
    field.type = Field::Type::floats;
    fill(field.floats);
  }
}

class IdxRecords final : public RecordReader {
 public:
  IdxRecords(const DataFile& file, const IdxHeader& header, Compression compression, Block block,
             std::span<const Key> keys)
      : file_(file),
        header_(header),
        keys_(keys),
        next_(block.begin(header.records)),
        end_(block.end(header.records)),
        stream_(file, compression == Compression::none
                          ? StreamOptions{.begin = offset_of(next_), .end = offset_of(end_)}
                          : StreamOptions{.compression = compression}) {
    if (compression == Compression::none) return;
    stream_.skip(std::min(stream_.peek(header.header_bytes).size(), header.header_bytes));
  }

  Found next(Record& record) override {
    if (next_ == end_) {
      // Reaching the end of compressed data verifies its checksum.
      if (!stream_.peek(1).empty()) file_.refuse("is corrupt: it goes on after its last record");
      return Found::end;
    }
    const auto bytes = stream_.peek(header_.record_bytes).substr(0, header_.record_bytes);
    ++next_;
    if (bytes.size() < header_.record_bytes) file_.refuse("is truncated: it ends in " + place());
    stream_.skip(bytes.size());
    record.reset(keys_.size());
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      if (keys_[i].name != kKey) continue;
      with_element_type(header_.type,
                        [&]<class Element>(Element) { convert<Element>(bytes, record.fields[i]); });
    }
    return Found::record;
  }

  std::string place() const override {
    return fmt::format("record {} (counting from 0)", next_ - 1);
  }
  std::string damage() const override { return {}; }

 private:
  std::uint64_t offset_of(std::uint64_t record) const {
    return header_.header_bytes + (record * header_.record_bytes);
  }

  const DataFile& file_;
  const IdxHeader& header_;
  std::span<const Key> keys_;
  std::uint64_t next_;
  std::uint64_t end_;
  ByteStream stream_;
};

class IdxFile final : public RecordFile {
 public:
  IdxFile(const DataFile& file, Compression compression)
      : file_(file), header_(IdxReader(file).header()), compression_(compression) {
    if (header_.record_bytes <= kMaxRecordBytes) return;
    file.refuse(fmt::format("has records of {}, and the limit is {}",
                            counted(header_.record_bytes, "byte"), with_commas(kMaxRecordBytes)));
  }

  std::string description() const override {
    return fmt::format("IDX of shape {}{}", to_string(header_.shape),
                       compression_ == Compression::none ? "" : " (gzip)");
  }
  std::vector<std::string> keys() const override { return {std::string(kKey)}; }
  std::optional<Shape> shape(const Key& /*key*/) const override { return header_.shape; }
  std::string origin_of(const Key& /*key*/) const override { return "values"; }
  std::optional<std::uint64_t> count() const override { return header_.records; }
  std::string why_unsplittable() const override {
    return compression_ == Compression::none ? "" : "it is compressed";
  }
  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    return std::make_unique<IdxRecords>(file_, header_, compression_, block, keys);
  }

 private:
  const DataFile& file_;
  IdxHeader header_;
  Compression compression_;
};

}  // namespace

bool is_idx(const FileHead& head) {
  const std::string& bytes = head.bytes;
  return bytes.size() >= 4 && bytes[0] == 0 && bytes[1] == 0 && bytes[3] != 0 &&
         element_bytes(static_cast<IdxType>(bytes[2])) > 0;
}

std::unique_ptr<RecordFile> open_idx(const DataFile& file, const FileHead& head,
                                     const DataSpec& /*data*/) {
  return std::make_unique<IdxFile>(file, head.compression);
}

}  // namespace holdfast
