#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "data/data_file.h"
#include "data/formats/byte_stream.h"

namespace holdfast {

/// What messages call a request's body.
inline constexpr std::string_view kBodyName = "the request";

/// For the readers of data/. `body` must outlive it.
DataFile body_file(std::string_view body);

/// Throws HttpError as soon as there are more than `most_bytes`, and InputError if it is corrupt.
std::string inflate_body(std::string_view body, Compression compression, std::size_t most_bytes);

/// In UTF-8, from the encoding of its byte order mark or else its `charset`. Throws InputError.
std::string body_text(std::string_view body, std::string_view charset);

}  // namespace holdfast
