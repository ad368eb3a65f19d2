#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "data/formats/byte_stream.h"

// What a request's headers say of its body, and of the answer that it wants. Letter case does not
// matter. Each function throws HttpError, naming the header and what it may be.

namespace holdfast {

enum class BodyFormat : std::uint8_t { json, json_lines, csv, libsvm, image, columns, tfrecord };

/// If the type says nothing, as with `curl -d`, the body's `start` must show JSON or an image.
BodyFormat body_format(std::string_view content_type, std::string_view start);

/// The `charset` of a Content-Type; empty if it has none.
std::string body_charset(std::string_view content_type);

Compression body_compression(std::string_view content_encoding);

struct AnswerForm {
  /// JSON, JSON Lines or CSV.
  BodyFormat format = BodyFormat::json;
  /// The client's own name for the format. It views static text.
  std::string_view content_type = "application/json";
  /// From `text/csv; header=present` or `absent`.
  std::optional<bool> has_header;
};

/// The type of the highest quality, and of those the first that is named. JSON if any will do.
AnswerForm answer_form(std::string_view accept);

}  // namespace holdfast
