// IDX is MNIST's format: two zero bytes, the element type, the rank, each extent in 32 bits, and
// then the elements, all big-endian. The first extent counts the records, whose one key is
// "values".

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/storage/url.h"
#include "data/formats/registry.h"
#include "data/limits.h"

namespace holdfast {
namespace {

constexpr std::string_view kIdxKey = "values";
/// How large a file every worker may hold in memory, to read it out of order.
constexpr std::uint64_t kMaxHeldGib = 4;

template <class Element>
Element load_big_endian(const char* source) {
  static_assert(std::endian::native == std::endian::little);
  std::array<char, sizeof(Element)> bytes{};
  std::reverse_copy(source, source + bytes.size(), bytes.begin());
  return std::bit_cast<Element>(bytes);
}

template <class Element>
void convert_elements(std::string_view bytes, const Key& key, Field& field) {
  const auto fill = [&]<class Number>(std::vector<Number>& numbers) {
    numbers.resize(bytes.size() / sizeof(Element));
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): they are numbers
      numbers[i] = static_cast<Number>(load_big_endian<Element>(&bytes[i * sizeof(Element)]));
    }
  };
  if constexpr (std::is_integral_v<Element>) {
    field.type = Field::Type::integers;
    fill(field.integers);
  } else if (std::is_same_v<Element, double> && key.takes_doubles) {
    field.type = Field::Type::doubles;
    fill(field.doubles);
  } else {
    field.type = Field::Type::floats;
    fill(field.floats);
  }
}

struct IdxElement {
  char code;
  std::size_t bytes;
  void (*convert)(std::string_view bytes, const Key& key, Field& field);
};

constexpr char kIdxUnsignedByte = 0x08;
constexpr std::array<IdxElement, 6> kIdxElements{{
    {kIdxUnsignedByte, 1, convert_elements<std::uint8_t>},
    {0x09, 1, convert_elements<std::int8_t>},
    {0x0B, 2, convert_elements<std::int16_t>},
    {0x0C, 4, convert_elements<std::int32_t>},
    {0x0D, 4, convert_elements<float>},
    {0x0E, 8, convert_elements<double>},
}};

/// Null for an unknown code.
const IdxElement* find_idx_element(char code) {
  const auto* found = std::ranges::find(kIdxElements, code, &IdxElement::code);
  return found == kIdxElements.end() ? nullptr : found;
}

/// What a file's header says. `file` must outlive it.
struct IdxLayout {
  /// Throws InputError unless the header is whole, and fits the file's size.
  IdxLayout(const DataFile& source, const FileHead& head)
      : file(source), compression(head.compression) {
    const std::string& bytes = head.bytes;
    header_bytes = 4 + (bytes.size() < 4 ? 0 : 4 * static_cast<std::uint8_t>(bytes[3]));
    if (bytes.size() < header_bytes) file.refuse("is truncated: it ends in its header");
    element = find_idx_element(bytes[2]);
    records = load_big_endian<std::uint32_t>(&bytes[4]);
    record_bytes = element->bytes;
    bool overflowed = false;
    for (std::size_t at = 8; at < header_bytes; at += 4) {
      shape.push_back(load_big_endian<std::uint32_t>(&bytes[at]));
      overflowed |= __builtin_mul_overflow(record_bytes, shape.back(), &record_bytes);
    }
    std::int64_t total = 0;
    if (overflowed || __builtin_mul_overflow(record_bytes, records, &total)) {
      file.refuse("is corrupt: its header gives an impossible size");
    }
    if (total == 0) file.refuse("has no records");
    check_size();
  }

  bool is_compressed() const { return compression != Compression::none; }
  std::uint64_t data_bytes() const { return records * record_bytes; }
  std::uint64_t offset_of(std::uint64_t record) const {
    return header_bytes + (record * record_bytes);
  }

  void check_size() const {
    if (!is_compressed()) {
      if (file.size() < offset_of(records)) refuse_as_truncated(file.size());
      if (file.size() > offset_of(records)) refuse_as_too_long();
    } else if (data_bytes() > kMaxHeldGib << 30U) {
      file.refuse(fmt::format(
          "says that it inflates to {}, and a gzipped file may hold {} GiB at most: gunzip it",
          counted(data_bytes(), "byte"), kMaxHeldGib));
    }
    if (record_bytes <= kMaxRecordBytes) return;
    file.refuse(fmt::format("has records of {}, and the limit is {}", counted(record_bytes, "byte"),
                            with_commas(kMaxRecordBytes)));
  }

  [[noreturn]] void refuse_as_truncated(std::uint64_t length) const {
    file.refuse(fmt::format("is truncated: its header promises {}, but it holds {}",
                            counted(records, "record"),
                            with_commas((length - header_bytes) / record_bytes)));
  }
  [[noreturn]] void refuse_as_too_long() const {
    file.refuse(fmt::format("is corrupt: it goes on after the {} that its header promises",
                            counted(records, "record")));
  }

  /// `bytes` must last as long as the record is used.
  void decode(std::string_view bytes, std::span<const Key> keys, Record& record) const {
    record.reset(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (keys[i].name != kIdxKey) continue;
      Field& field = record.fields[i];
      if (keys[i].takes_bytes && element->code == kIdxUnsignedByte) {
        field.type = Field::Type::bytes;
        field.texts.push_back(bytes);
      } else {
        element->convert(bytes, keys[i], field);
      }
    }
  }

  const DataFile& file;
  Compression compression;
  const IdxElement* element = nullptr;
  std::uint64_t records = 0;
  /// Of one record.
  Shape shape;
  std::uint64_t record_bytes = 0;
  std::uint64_t header_bytes = 0;
};

/// The bytes of a block's records, from front to back. Throws InputError if the file is not whole.
class IdxStream {
 public:
  IdxStream(const IdxLayout& layout, Block block)
      : layout_(layout),
        stream_(layout.file,
                layout.is_compressed()
                    ? StreamOptions{.compression = layout.compression}
                    : StreamOptions{.begin = layout.offset_of(block.begin(layout.records)),
                                    .end = layout.offset_of(block.end(layout.records))}) {
    if (!layout.is_compressed()) return;
    stream_.skip(std::min(stream_.peek(layout.header_bytes).size(), layout.header_bytes));
  }

  /// The next record, which lasts until the next call.
  std::string_view take() {
    const auto bytes = stream_.peek(layout_.record_bytes).substr(0, layout_.record_bytes);
    stream_.skip(bytes.size());
    if (bytes.size() < layout_.record_bytes) layout_.refuse_as_truncated(stream_.position());
    return bytes;
  }

  void read(std::span<std::byte> records) {
    if (stream_.read(records) < records.size()) layout_.refuse_as_truncated(stream_.position());
  }

  /// Call it after the last record. Reaching the end of compressed data verifies its checksum.
  void finish() {
    // Corruption can lengthen a gzip stream. Read on, so that its checksum gets the blame.
    if (!stream_.peek(64 << 10).empty()) layout_.refuse_as_too_long();
  }

 private:
  const IdxLayout& layout_;
  ByteStream stream_;
};

std::string idx_place(std::uint64_t record) {
  return fmt::format("record {} (counting from 0)", record);
}

class IdxBlockReader final : public RecordReader {
 public:
  /// Sets `has_ended` when it has checked the block's end.
  IdxBlockReader(const IdxLayout& layout, Block block, std::span<const Key> keys,
                 std::atomic<bool>& has_ended)
      : layout_(layout),
        keys_(keys),
        next_(block.begin(layout.records)),
        end_(block.end(layout.records)),
        stream_(layout, block),
        has_ended_(has_ended) {}

  Found next(Record& record) override {
    if (next_ == end_) {
      stream_.finish();
      has_ended_ = true;
      return Found::end;
    }
    ++next_;
    layout_.decode(stream_.take(), keys_, record);
    return Found::record;
  }
  std::string place() const override { return idx_place(next_ - 1); }
  std::string damage() const override { return {}; }

 private:
  const IdxLayout& layout_;
  std::span<const Key> keys_;
  std::uint64_t next_;
  std::uint64_t end_;
  IdxStream stream_;
  std::atomic<bool>& has_ended_;
};

/// Holds a file in memory if it is compressed, or if its records are not worth a read each: in a
/// bucket, or very short.
class IdxSeekingReader final : public SeekingReader {
 public:
  IdxSeekingReader(const IdxLayout& layout, std::span<const Key> keys)
      : layout_(layout), keys_(keys) {
    constexpr std::size_t kShortRecordBytes = 8;
    constexpr std::size_t kSmallFileBytes = 16 << 20;
    if (layout.is_compressed() ||
        (is_url(layout.file.path()) && layout.data_bytes() <= kMaxHeldGib << 30U) ||
        (layout.record_bytes <= kShortRecordBytes && layout.data_bytes() <= kSmallFileBytes)) {
      load();
    } else {
      one_.resize(layout.record_bytes);
    }
  }

  void seek(std::uint64_t number) override { next_ = number; }

  void prefetch(std::uint64_t number) const override {
    // Beyond this the processor sees the pattern by itself.
    constexpr std::size_t kPrefetchBytes = 1024;
    if (!all_) return;
    const char* record = all_.get() + (number * layout_.record_bytes);
    const std::size_t bytes = std::min(layout_.record_bytes, kPrefetchBytes);
    for (std::size_t i = 0; i < bytes; i += kCacheLineBytes) __builtin_prefetch(record + i);
  }

  Found next(Record& record) override {
    if (next_ >= layout_.records) return Found::end;
    if (!all_) layout_.file.read(layout_.offset_of(next_), std::as_writable_bytes(std::span(one_)));
    const char* bytes = all_ ? all_.get() + (next_ * layout_.record_bytes) : one_.data();
    ++next_;
    layout_.decode({bytes, layout_.record_bytes}, keys_, record);
    return Found::record;
  }
  std::string place() const override { return idx_place(next_ - 1); }
  std::string damage() const override { return {}; }

 private:
  static constexpr std::size_t kCacheLineBytes = 64;

  struct Free {
    void operator()(char* memory) const { std::free(memory); }
  };

  void load() {
    // Huge pages, where there are any, save page faults now and TLB misses on every shuffled read.
    constexpr std::size_t kHugePageBytes = 2 << 20;
    const std::size_t bytes = layout_.data_bytes();
    const std::size_t unit = bytes >= kHugePageBytes ? kHugePageBytes : kCacheLineBytes;
    const std::size_t rounded = (bytes + unit - 1) / unit * unit;
    all_.reset(static_cast<char*>(std::aligned_alloc(unit, rounded)));
    if (!all_) {
      throw Error(fmt::format("{} needs {} of memory, which cannot be had", layout_.file.label(),
                              counted(bytes, "byte")));
    }
    if (unit == kHugePageBytes) ::madvise(all_.get(), rounded, MADV_HUGEPAGE);
    IdxStream stream(layout_, {});
    stream.read(std::as_writable_bytes(std::span(all_.get(), bytes)));
    stream.finish();
  }

  const IdxLayout& layout_;
  std::span<const Key> keys_;
  std::uint64_t next_ = 0;
  /// Every record, or null if each is read into `one_`.
  std::unique_ptr<char, Free> all_;
  std::vector<char> one_;
};

class IdxFile final : public RecordFile {
 public:
  IdxFile(const DataFile& file, const FileHead& head) : layout_(file, head) {}

  std::string description() const override {
    const std::string packing = fmt::format(" ({})", name_of(layout_.compression));
    return fmt::format("IDX of shape {}{}", to_string(layout_.shape),
                       layout_.is_compressed() ? packing : "");
  }
  std::vector<std::string> keys() const override { return {std::string(kIdxKey)}; }
  std::optional<Shape> shape(const Key& /*key*/) const override { return layout_.shape; }
  std::string origin_of(const Key& /*key*/) const override { return std::string(kIdxKey); }
  std::optional<std::uint64_t> count() const override { return layout_.records; }
  std::string why_unsplittable() const override {
    return layout_.is_compressed() ? "it is compressed" : "";
  }
  bool can_seek() const override { return true; }

  void verify(std::uint64_t most_bytes) const override {
    constexpr std::uint64_t kAlwaysInflatedBytes = 512 << 20;
    if (!layout_.is_compressed() || is_verified_) return;
    if (layout_.file.size() > most_bytes && layout_.data_bytes() > kAlwaysInflatedBytes) return;
    IdxStream stream(layout_, {});
    for (std::uint64_t record = 0; record < layout_.records; ++record) stream.take();
    stream.finish();
  }

  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    return std::make_unique<IdxBlockReader>(layout_, block, keys, is_verified_);
  }
  std::unique_ptr<SeekingReader> read_seeking(std::span<const Key> keys) const override {
    return std::make_unique<IdxSeekingReader>(layout_, keys);
  }

 private:
  IdxLayout layout_;
  /// A reader has come to the end of a block, which for a compressed file is the file's end.
  mutable std::atomic<bool> is_verified_ = false;
};

/// A file that ends within the first four bytes counts, so that it is called truncated.
bool is_idx(const FileHead& head) {
  const std::string& bytes = head.bytes;
  const auto lacks = [&](std::size_t at) { return bytes.size() <= at; };
  return !lacks(0) && bytes[0] == 0 && (lacks(1) || bytes[1] == 0) &&
         (lacks(2) || find_idx_element(bytes[2]) != nullptr) && (lacks(3) || bytes[3] != 0);
}

std::unique_ptr<RecordFile> open_idx(const DataFile& file, const FileHead& head,
                                     const DataSpec& /*data*/) {
  return std::make_unique<IdxFile>(file, head);
}

}  // namespace

Format BuiltInFormats::idx() { return {.name = "IDX", .recognises = is_idx, .open = open_idx}; }

}  // namespace holdfast
