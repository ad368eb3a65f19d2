#include "data/formats/byte_stream.h"

#include <algorithm>

#include "data/formats/inflater.h"

namespace holdfast {

ByteStream::ByteStream(const DataFile& file, const StreamOptions& options)
    : file_(file), unread_(options) {
  unread_.end = std::min(unread_.end, file.size());
  unread_.begin = std::min(unread_.begin, unread_.end);
  if (options.compression == Compression::none) {
    position_ = unread_.begin;
  } else {
    inflater_ = std::make_unique<Inflater>(file, unread_);
  }
}

ByteStream::~ByteStream() = default;

std::size_t ByteStream::read(std::span<std::byte> bytes) {
  std::size_t filled = 0;
  while (filled < bytes.size()) {
    const auto rest = bytes.subspan(filled);
    std::size_t count = 0;
    if (begin_ == end_ && rest.size() >= unread_.read_bytes) {
      count = produce(rest);
      position_ += count;
    } else {
      count = peek(1).copy(reinterpret_cast<char*>(rest.data()), rest.size());
      skip(count);
    }
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

void ByteStream::fill(std::size_t count) {
  const std::size_t held = end_ - begin_;
  std::size_t wanted = std::max(count, held + unread_.read_bytes);
  if (!inflater_) wanted = std::min(wanted, held + (unread_.end - unread_.begin));
  if (wanted == held) return;

  if (wanted > capacity_) {
    capacity_ = wanted + (wanted / 8);
    auto larger = std::make_unique_for_overwrite<char[]>(capacity_);  // NOLINT(*-avoid-c-arrays)
    std::copy_n(buffer_.get() + begin_, held, larger.get());
    buffer_ = std::move(larger);
  } else if (begin_ > 0) {
    std::copy(buffer_.get() + begin_, buffer_.get() + end_, buffer_.get());
  }
  begin_ = 0;
  end_ = held;
  while (end_ < count) {
    const std::size_t made =
        produce(std::as_writable_bytes(std::span(buffer_.get() + end_, wanted - end_)));
    if (made == 0) break;
    end_ += made;
  }
}

std::size_t ByteStream::produce(std::span<std::byte> bytes) {
  if (inflater_) return inflater_->read(bytes);
  const std::size_t count = std::min(bytes.size(), unread_.end - unread_.begin);
  if (count > 0) file_.read(unread_.begin, bytes.first(count));
  unread_.begin += count;
  return count;
}

}  // namespace holdfast
