#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/base/buffer.h"
#include "core/net/frame.h"
#include "core/net/stream.h"

namespace holdfast {

inline constexpr std::size_t kMaxQueuedMessageBytes = 32 << 20;
inline constexpr std::size_t kMaxQueuedPayloads = 4096;

/// One link's frames that have not left yet. Headers and messages are copied end to end; payloads
/// stay where they are, and are spliced in as the stream is written.
class FrameWriter {
 public:
  /// From now on, payloads in shared memory go by descriptor.
  void share_memory() { shares_memory_ = true; }

  /// Throws Error if the message is too long or the queue is full.
  void push(std::span<const std::byte> message, const Payload& payload);
  /// Tells the peer to unmap the buffers that no longer exist here.
  void forget_dead_buffers();

  /// Writes what `stream` takes, up to a fair share. True if nothing is left.
  bool write_to(Stream& stream);
  /// How much is left of the plain payloads.
  std::size_t payload_bytes() const { return payload_bytes_; }
  bool empty() const { return sent_ == bytes_.size() && splices_.empty(); }

 private:
  struct Splice {
    /// In `bytes_`: the end of a plain frame's message, or the start of any other frame.
    std::size_t position = 0;
    FrameKind kind = FrameKind::plain;
    Payload payload;
    bool is_descriptor_sent = false;
  };

  struct SharedBuffer {
    std::uint64_t id = 0;
    std::weak_ptr<const Buffer> buffer;
  };

  FrameHeader header_for(const Payload& payload);
  void append(const FrameHeader& header, std::span<const std::byte> message);
  /// One call of `write`. False if it took nothing.
  bool write_once(Stream& stream);
  void consume(std::size_t count);

  bool shares_memory_ = false;
  std::vector<std::byte> bytes_;
  std::size_t sent_ = 0;
  std::vector<Splice> splices_;
  /// How much of the first splice's payload has left.
  std::size_t payload_bytes_sent_ = 0;
  std::size_t payload_bytes_ = 0;
  /// What the peer has mapped, oldest first.
  std::vector<SharedBuffer> shared_;
  std::uint64_t last_buffer_id_ = 0;
};

}  // namespace holdfast
