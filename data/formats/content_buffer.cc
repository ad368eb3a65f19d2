#include "data/formats/content_buffer.h"

#include <algorithm>
#include <span>

namespace holdfast {
namespace {

// Nothing says whether a header or a long block is wanted, so reads grow from one seek to the next.
constexpr std::size_t kFirstRead = 4 << 10;
constexpr std::size_t kLargestRead = 256 << 10;
constexpr std::size_t kBufferGrowth = 4;

}  // namespace

ContentBuffer::ContentBuffer(const DataFile& file, Compression compression) : file_(file) {
  if (compression != Compression::none) {
    inflated_.emplace(file, StreamOptions{.compression = compression});
  }
}

ContentBuffer::int_type ContentBuffer::underflow() {
  const std::size_t wanted = std::clamp(bytes_.size() * kBufferGrowth, kFirstRead, kLargestRead);
  setg(nullptr, nullptr, nullptr);
  bytes_.resize(inflated_ ? wanted : std::min(wanted, file_.size() - std::min(end_, file_.size())));
  if (inflated_) {
    bytes_.resize(inflated_->read(std::as_writable_bytes(std::span(bytes_))));
  } else if (!bytes_.empty()) {
    file_.read(end_, std::as_writable_bytes(std::span(bytes_)));
  }
  end_ += bytes_.size();
  setg(bytes_.data(), bytes_.data(), bytes_.data() + bytes_.size());
  return bytes_.empty() ? traits_type::eof() : traits_type::to_int_type(bytes_.front());
}

ContentBuffer::pos_type ContentBuffer::seekoff(off_type offset, std::ios::seekdir from,
                                               std::ios::openmode mode) {
  const auto here = static_cast<off_type>(position());
  if (from == std::ios::cur && offset == 0) return here;
  if (from == std::ios::cur) offset += here;
  if (from == std::ios::end) offset += static_cast<off_type>(file_.size());
  return seekpos(offset, mode);
}

ContentBuffer::pos_type ContentBuffer::seekpos(pos_type position, std::ios::openmode /*mode*/) {
  if (inflated_) file_.refuse("is compressed, and its reader needs to seek in it: unpack it");
  if (position < 0) return off_type{-1};
  const auto target = static_cast<std::uint64_t>(position);
  if (target <= end_ && end_ - target <= static_cast<std::uint64_t>(egptr() - eback())) {
    setg(eback(), egptr() - (end_ - target), egptr());
  } else {
    setg(nullptr, nullptr, nullptr);
    bytes_.clear();
    end_ = target;
  }
  return position;
}

}  // namespace holdfast
