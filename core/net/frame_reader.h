#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/base/buffer.h"
#include "core/base/clock.h"
#include "core/net/frame.h"
#include "core/net/receive_pool.h"
#include "core/net/stream.h"

namespace holdfast {

struct Frame {
  /// Lasts until the reader is asked for the next frame.
  std::span<const std::byte> message;
  Payload payload;
};

/// Cuts one link's stream into frames. One read fetches many small frames; all but the first few
/// kilobytes of a plain payload are read straight into its buffer.
class FrameReader {
 public:
  explicit FrameReader(std::size_t max_payload_floats) : max_payload_floats_(max_payload_floats) {}

  /// Nothing if the stream has no whole frame yet. Throws Error for a bad frame, before it has
  /// allocated anything for it.
  std::optional<Frame> next(Stream& stream);

  /// How much of a plain payload that has begun is still to come.
  std::size_t awaited_bytes() const { return unfilled_.size(); }
  /// Reads what the stream has of that payload, and no more. True if it is whole.
  bool fill_payload(Stream& stream);

  void trim(Instant now) { pool_.trim(now); }

 private:
  /// Whether `count` bytes are staged, after reading what it can.
  bool stage(Stream& stream, std::size_t count);
  void check(const FrameHeader& header) const;
  std::optional<Frame> finish_plain(Stream& stream, const FrameHeader& header);
  Payload shared_payload(Stream& stream, const FrameHeader& header);
  /// Passes over the first staged frame, and returns its message.
  std::span<const std::byte> take_message(const FrameHeader& header, std::size_t payload_bytes);

  std::size_t max_payload_floats_;
  /// [begin_, end_) is read and not yet delivered, and starts with a header.
  std::vector<std::byte> staged_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  /// The first frame's payload, while it is arriving.
  std::shared_ptr<Buffer> arriving_;
  std::span<std::byte> unfilled_;
  ReceivePool pool_;
  std::unordered_map<std::uint64_t, std::shared_ptr<const Buffer>> mapped_;
};

}  // namespace holdfast
