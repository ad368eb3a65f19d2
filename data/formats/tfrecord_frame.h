#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

// A TFRecord file is a row of frames: the payload's length in 64 bits, a checksum of that length,
// the payload, and a checksum of the payload, all little-endian.

namespace holdfast {

inline constexpr std::size_t kFrameHeaderBytes = 12;
inline constexpr std::size_t kFrameFooterBytes = 4;

/// The length of the payload, if `bytes` begin with a sound header.
std::optional<std::uint64_t> frame_length(std::string_view bytes);

/// Whether `bytes` are a payload followed by its checksum.
bool has_sound_footer(std::string_view bytes);

/// Where the first whole and sound header of a payload below 4 GiB begins in `bytes`.
std::optional<std::size_t> find_frame(std::string_view bytes);

}  // namespace holdfast
