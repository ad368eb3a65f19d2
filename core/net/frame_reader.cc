#include "core/net/frame_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/error.h"

namespace holdfast {
namespace {

constexpr std::size_t kReadAheadBytes = 16 << 10;
/// However large `max_payload_floats` is, a size in bytes must not overflow.
constexpr std::uint64_t kMostFloats = 1ULL << 40;

}  // namespace

std::optional<Frame> FrameReader::next(Stream& stream) {
  while (stage(stream, sizeof(FrameHeader))) {
    FrameHeader header;
    std::memcpy(&header, &staged_[begin_], sizeof(header));
    check(header);
    if (!stage(stream, sizeof(header) + header.message_bytes)) break;
    if (header.kind == FrameKind::plain) return finish_plain(stream, header);

    const std::span<const std::byte> message = take_message(header, 0);
    if (header.kind != FrameKind::forget) return Frame{message, shared_payload(stream, header)};
    mapped_.erase(header.buffer);
  }
  return std::nullopt;
}

bool FrameReader::stage(Stream& stream, std::size_t count) {
  if (end_ - begin_ >= count) return true;
  if (begin_ > 0) {
    std::memmove(staged_.data(), staged_.data() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
  }
  const std::size_t limit = count + kReadAheadBytes;
  if (staged_.size() < limit) staged_.resize(limit);
  while (end_ < count) {
    const std::size_t read = stream.read(std::span(staged_).subspan(end_, limit - end_));
    if (read == 0) return false;
    end_ += read;
  }
  return true;
}

void FrameReader::check(const FrameHeader& header) const {
  if (header.kind < FrameKind::plain || header.kind > FrameKind::forget) {
    throw Error("the peer sent a frame of an unknown kind");
  }
  if (header.message_bytes > kMaxMessageBytes) {
    throw Error(fmt::format("the peer sent a message of {} bytes: the limit is {}",
                            header.message_bytes, kMaxMessageBytes));
  }
  const std::uint64_t limit = std::min<std::uint64_t>(max_payload_floats_, kMostFloats);
  if (header.count > limit) {
    throw Error(
        fmt::format("the peer sent a payload of {} floats: the limit is {}", header.count, limit));
  }
}

std::span<const std::byte> FrameReader::take_message(const FrameHeader& header,
                                                     std::size_t payload_bytes) {
  const auto message = std::span(staged_).subspan(begin_ + sizeof(header), header.message_bytes);
  begin_ += sizeof(header) + message.size() + payload_bytes;
  return message;
}

std::optional<Frame> FrameReader::finish_plain(Stream& stream, const FrameHeader& header) {
  if (header.count == 0) return Frame{.message = take_message(header, 0)};

  const std::size_t start = begin_ + sizeof(header) + header.message_bytes;
  const std::size_t staged_bytes = std::min(end_ - start, header.count * sizeof(float));
  if (!arriving_) {
    arriving_ = pool_.take(header.count);
    std::memcpy(arriving_->values().data(), staged_.data() + start, staged_bytes);
    unfilled_ =
        std::as_writable_bytes(arriving_->values().first(header.count)).subspan(staged_bytes);
  }
  if (!fill_payload(stream)) return std::nullopt;
  return Frame{.message = take_message(header, staged_bytes),
               .payload = {.buffer = std::move(arriving_), .offset = 0, .count = header.count}};
}

bool FrameReader::fill_payload(Stream& stream) {
  while (!unfilled_.empty()) {
    const std::size_t read = stream.read(unfilled_);
    if (read == 0) return false;
    unfilled_ = unfilled_.subspan(read);
  }
  return true;
}

Payload FrameReader::shared_payload(Stream& stream, const FrameHeader& header) {
  if (header.kind == FrameKind::share) {
    if (mapped_.size() >= kMaxSharedBuffers) throw Error("the peer shared too many buffers");
    auto buffer = std::make_shared<const Buffer>(stream.take_descriptor());
    mapped_[header.buffer] = std::move(buffer);
  }
  const auto found = mapped_.find(header.buffer);
  if (found == mapped_.end()) throw Error("the peer named a buffer that it has not shared");
  const std::size_t floats = found->second->values().size();
  if (header.offset > floats || header.count > floats - header.offset) {
    throw Error("the peer sent a payload that lies outside its buffer");
  }
  return {.buffer = found->second, .offset = header.offset, .count = header.count};
}

}  // namespace holdfast
