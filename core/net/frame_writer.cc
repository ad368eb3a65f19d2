#include "core/net/frame_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/container/static_vector.hpp>

#include "core/base/error.h"

namespace holdfast {
namespace {

constexpr int kWritesPerTurn = 8;
constexpr std::size_t kMaxParts = 64;

}  // namespace

void FrameWriter::push(std::span<const std::byte> message, const Payload& payload) {
  if (message.size() > kMaxMessageBytes) {
    throw Error(fmt::format("cannot send a message of {} bytes: the limit is {}", message.size(),
                            kMaxMessageBytes));
  }
  if (bytes_.size() - sent_ + message.size() > kMaxQueuedMessageBytes ||
      splices_.size() >= kMaxQueuedPayloads) {
    throw Error("the send queue overflowed: the peer is not reading");
  }
  FrameHeader header = header_for(payload);
  header.message_bytes = static_cast<std::uint32_t>(message.size());
  const std::size_t start = bytes_.size();
  append(header, message);
  if (payload.empty()) return;
  if (header.kind == FrameKind::plain) payload_bytes_ += payload.values().size_bytes();
  splices_.push_back({.position = header.kind == FrameKind::plain ? bytes_.size() : start,
                      .kind = header.kind,
                      .payload = payload});
}

FrameHeader FrameWriter::header_for(const Payload& payload) {
  if (payload.empty()) return {};
  const std::size_t floats = payload.buffer->values().size();
  expect(payload.offset <= floats && payload.count <= floats - payload.offset,
         "a payload lies within its buffer");
  if (!shares_memory_ || !payload.buffer->file()) return {.count = payload.count};

  FrameHeader header{.kind = FrameKind::shared, .offset = payload.offset, .count = payload.count};
  for (const SharedBuffer& known : shared_) {
    if (known.buffer.lock() == payload.buffer) {
      header.buffer = known.id;
      return header;
    }
  }
  forget_dead_buffers();
  if (shared_.size() == kMaxSharedBuffers) {
    shared_.front().buffer.reset();
    forget_dead_buffers();
  }
  shared_.push_back({.id = ++last_buffer_id_, .buffer = payload.buffer});
  header.kind = FrameKind::share;
  header.buffer = last_buffer_id_;
  return header;
}

void FrameWriter::forget_dead_buffers() {
  std::erase_if(shared_, [this](const SharedBuffer& known) {
    if (!known.buffer.expired()) return false;
    append({.kind = FrameKind::forget, .buffer = known.id}, {});
    return true;
  });
}

void FrameWriter::append(const FrameHeader& header, std::span<const std::byte> message) {
  const auto header_bytes = std::as_bytes(std::span(&header, 1));
  bytes_.insert(bytes_.end(), header_bytes.begin(), header_bytes.end());
  bytes_.insert(bytes_.end(), message.begin(), message.end());
}

bool FrameWriter::write_to(Stream& stream) {
  for (int round = 0; round < kWritesPerTurn && !empty(); ++round) {
    if (!write_once(stream)) return false;
  }
  return stream.flush() && empty();
}

bool FrameWriter::write_once(Stream& stream) {
  boost::container::static_vector<iovec, kMaxParts> parts;
  boost::container::static_vector<int, kMaxDescriptorsPerWrite> descriptors;
  const auto add = [&parts](std::span<const std::byte> part) {
    if (!part.empty()) parts.push_back({const_cast<std::byte*>(part.data()), part.size()});
  };

  std::size_t from = sent_;
  std::size_t end = bytes_.size();
  std::size_t covered = 0;
  bool peer_has_descriptors_waiting = false;
  for (const Splice& splice : splices_) {
    const bool has_descriptor = splice.kind == FrameKind::share && !splice.is_descriptor_sent;
    peer_has_descriptors_waiting |= splice.is_descriptor_sent;
    if (parts.size() + 3 > kMaxParts ||
        (has_descriptor &&
         (peer_has_descriptors_waiting || descriptors.size() == kMaxDescriptorsPerWrite))) {
      end = splice.position;
      break;
    }
    if (has_descriptor) descriptors.push_back(splice.payload.buffer->file().get());
    if (splice.kind == FrameKind::plain) {
      add(std::span(bytes_).subspan(from, splice.position - from));
      add(std::as_bytes(splice.payload.values()).subspan(covered == 0 ? payload_bytes_sent_ : 0));
      from = splice.position;
    }
    ++covered;
  }
  add(std::span(bytes_).subspan(from, end - from));

  const std::size_t count =
      stream.write({parts.data(), parts.size()}, {descriptors.data(), descriptors.size()});
  if (count == 0) return false;
  for (Splice& splice : std::span(splices_).first(covered)) {
    splice.is_descriptor_sent = splice.kind == FrameKind::share;
  }
  consume(count);
  return true;
}

void FrameWriter::consume(std::size_t count) {
  auto splice = splices_.begin();
  for (; splice != splices_.end() && splice->position - sent_ < count; ++splice) {
    count -= splice->position - sent_;
    sent_ = splice->position;
    if (splice->kind != FrameKind::plain) continue;
    const std::size_t left = splice->payload.values().size_bytes() - payload_bytes_sent_;
    payload_bytes_ -= std::min(count, left);
    if (count < left) {
      payload_bytes_sent_ += count;
      count = 0;
      break;
    }
    count -= left;
    payload_bytes_sent_ = 0;
  }
  sent_ += count;
  splices_.erase(splices_.begin(), splice);

  if (2 * sent_ < bytes_.size()) return;
  bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<std::ptrdiff_t>(sent_));
  for (Splice& waiting : splices_) waiting.position -= sent_;
  sent_ = 0;
}

}  // namespace holdfast
