#pragma once

#include <array>
#include <string>
#include <string_view>

#include "data/formats/byte_stream.h"

namespace holdfast {

/// The kinds of stream that may follow one another in a file.
inline constexpr std::array kJoinableCompressions{Compression::gzip, Compression::zstd,
                                                  Compression::bzip2, Compression::xz};

/// A file with `bytes` in it and a checksum: one of those streams, or a ZIP file.
std::string packed(Compression compression, std::string_view bytes);

}  // namespace holdfast
