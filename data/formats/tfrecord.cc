// TFRecord files of Examples or SequenceExamples: plain, gzip or zlib.

#include <fmt/core.h>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/formats/example.h"
#include "data/formats/registry.h"
#include "data/formats/tfrecord_frame.h"
#include "data/limits.h"

namespace holdfast {
namespace {

using Found = RecordReader::Found;

/// Gives the payloads of a block's frames. A block in the middle of a file begins at the first
/// sound header in it. So a damaged header is reported by whoever read the frame before it, even if
/// it lies in the next block.
class FrameReader {
 public:
  FrameReader(const DataFile& file, Compression compression, Block block)
      : file_(file),
        is_plain_(compression == Compression::none),
        end_(is_plain_ ? block.end(file.size()) : ~0ULL),
        stream_(file,
                {.compression = compression,
                 .begin = block.begin(file.size()),
                 .read_bytes = std::min<std::uint64_t>(end_ - block.begin(file.size()), 256 << 10) +
                               (16 << 10)}),
        is_lost_(stream_.position() > 0),
        is_done_(stream_.position() == end_) {}

  Found next() {
    if (is_done_) return Found::end;
    try {
      if (is_lost_ && !find_header()) return Found::end;
      return read_frame();
    } catch (const InputError& error) {
      if (is_plain_) throw;
      // The rest of a compressed stream is lost with its first fault.
      is_done_ = true;
      const std::string_view message = error.what();
      if (!message.starts_with(file_.label())) throw;
      return damaged(fmt::format("the file{}", message.substr(file_.label().size())));
    }
  }

  std::string_view payload() const { return payload_; }
  const std::string& damage() const { return damage_; }
  std::string place() const {
    return fmt::format("offset {}{}", offset_, is_plain_ ? "" : " once inflated");
  }

 private:
  bool find_header() {
    while (stream_.position() < end_) {
      const std::string_view bytes = stream_.peek(kFrameHeaderBytes);
      if (bytes.size() < kFrameHeaderBytes) break;
      const auto found = find_frame(bytes);
      stream_.skip(found.value_or(bytes.size() - kFrameHeaderBytes + 1));
      if (found) {
        is_lost_ = stream_.position() >= end_;
        break;
      }
    }
    return !is_lost_;
  }

  Found read_frame() {
    offset_ = stream_.position();
    const std::string_view header = stream_.peek(kFrameHeaderBytes);
    if (header.empty()) return Found::end;
    const auto length = frame_length(header);
    if (!length || *length >> 32U != 0) {
      is_lost_ = true;
      stream_.skip(1);
      if (length) return too_long(*length);
      return damaged(header.size() < kFrameHeaderBytes
                         ? "the file is truncated: it ends in a record's header"
                         : "the checksum of the record's length is wrong");
    }
    if (offset_ >= end_) return Found::end;
    if (*length > kMaxRecordBytes) {
      is_lost_ = true;
      stream_.skip(1);
      return too_long(*length);
    }

    const std::size_t size = kFrameHeaderBytes + *length + kFrameFooterBytes;
    const std::string_view frame = stream_.peek(size).substr(0, size);
    if (frame.size() < size || !has_sound_footer(frame.substr(kFrameHeaderBytes))) {
      // Its length cannot be trusted either: a writer may have died in it, and another appended.
      is_lost_ = true;
      stream_.skip(kFrameHeaderBytes);
      return damaged(frame.size() < size ? "the file is truncated: it ends in this record"
                                         : "the record's checksum is wrong");
    }
    if (offset_ + size > end_) require_no_frame_in(frame.substr(end_ - offset_));
    stream_.skip(size);
    payload_ = frame.substr(kFrameHeaderBytes, *length);
    return Found::record;
  }

  /// The next block's reader would take it for a record.
  void require_no_frame_in(std::string_view overhang) const {
    if (!find_frame(overhang)) return;
    file_.refuse(fmt::format(
        "cannot be cut into blocks, because the record at {} holds TFRecords of its own. Set "
        "data.split_files = false",
        place()));
  }

  Found too_long(std::uint64_t length) {
    return damaged(fmt::format("the record has {}, and the limit is {}", counted(length, "byte"),
                               with_commas(kMaxRecordBytes)));
  }

  Found damaged(std::string what) {
    damage_ = std::move(what);
    return Found::damage;
  }

  const DataFile& file_;
  bool is_plain_;
  std::uint64_t end_;
  ByteStream stream_;
  /// The stream is not known to be at a header.
  bool is_lost_;
  bool is_done_;
  std::uint64_t offset_ = 0;
  std::string_view payload_;
  std::string damage_;
};

class ExampleReader final : public RecordReader {
 public:
  ExampleReader(const DataFile& file, Compression compression, Block block,
                std::span<const Key> keys)
      : frames_(file, compression, block), parser_(keys) {}

  Found next(Record& record) override {
    const Found found = frames_.next();
    is_malformed_ = found == Found::record && !parser_.parse(frames_.payload(), record);
    return is_malformed_ ? Found::damage : found;
  }
  std::string place() const override { return frames_.place(); }
  std::string damage() const override {
    return is_malformed_ ? "the record is not a well-formed Example or SequenceExample"
                         : frames_.damage();
  }

 private:
  FrameReader frames_;
  ExampleParser parser_;
  bool is_malformed_ = false;
};

class TfRecordFile final : public RecordFile {
 public:
  TfRecordFile(const DataFile& file, Compression compression)
      : file_(file), compression_(compression) {}

  std::string description() const override {
    const std::string packing = fmt::format(" ({})", name_of(compression_));
    return fmt::format("TFRecord of {}{}", sample().has_lists ? "SequenceExamples" : "Examples",
                       compression_ == Compression::none ? "" : packing);
  }
  std::vector<std::string> keys() const override {
    const ExampleKeys found = sample();
    return {found.names.begin(), found.names.end()};
  }
  bool holds_lists() const override { return true; }
  std::string why_unsplittable() const override {
    return compression_ == Compression::none ? "" : "it is compressed";
  }
  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    return std::make_unique<ExampleReader>(file_, compression_, block, keys);
  }

 private:
  ExampleKeys sample() const {
    constexpr int kRecords = 1000;
    constexpr std::size_t kBytes = 1 << 20;
    ExampleKeys keys;
    FrameReader frames(file_, compression_, {});
    std::size_t bytes = 0;
    for (int i = 0; i < kRecords && bytes < kBytes; ++i) {
      const Found found = frames.next();
      if (found == Found::end) break;
      if (found == Found::damage) continue;
      list_keys(frames.payload(), keys);
      bytes += frames.payload().size();
    }
    return keys;
  }

  const DataFile& file_;
  Compression compression_;
};

bool is_tfrecord(const FileHead& head) {
  // If the first header is damaged, the second may still show what the file is.
  return frame_length(head.bytes) ||
         (head.bytes.find('\0') < kFrameHeaderBytes && head.bytes.size() > kFrameHeaderBytes &&
          head.bytes[kFrameHeaderBytes] == '\x0A' && find_frame(head.bytes));
}

std::unique_ptr<RecordFile> open_tfrecord(const DataFile& file, const FileHead& head,
                                          const DataSpec& /*data*/) {
  return std::make_unique<TfRecordFile>(file, head.compression);
}

}  // namespace

Format BuiltInFormats::tfrecord() {
  return {.name = "TFRecord", .recognises = is_tfrecord, .open = open_tfrecord};
}

}  // namespace holdfast
