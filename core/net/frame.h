#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace holdfast {

inline constexpr std::size_t kMaxMessageBytes = 4 << 20;
/// The most buffers of a sender that one link keeps mapped.
inline constexpr std::size_t kMaxSharedBuffers = 256;

enum class FrameKind : std::uint32_t {
  /// The payload's floats follow the message.
  plain = 1,
  /// The payload is in the buffer of the next descriptor, which is called `buffer` from now on.
  share = 2,
  /// The payload is in a buffer that was shared before.
  shared = 3,
  /// The sender has no more use for `buffer`. The node sees nothing of this frame.
  forget = 4,
};

/// The start of a frame, as it is on the wire. The message follows.
struct FrameHeader {
  FrameKind kind = FrameKind::plain;
  std::uint32_t message_bytes = 0;
  std::uint64_t buffer = 0;
  /// In floats, like `count`.
  std::uint64_t offset = 0;
  std::uint64_t count = 0;
};
static_assert(sizeof(FrameHeader) == 32 && std::endian::native == std::endian::little);

}  // namespace holdfast
