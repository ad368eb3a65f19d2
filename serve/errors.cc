#include "serve/errors.h"

#include <fmt/core.h>

#include "core/base/encoding.h"
#include "core/job/json_text.h"

namespace holdfast {

WebResponse error_response(HttpStatus status, std::string_view message) {
  constexpr std::size_t kMostBytes = 1000;
  std::size_t length = std::min(message.size(), kMostBytes);
  while (length > 0 && length < message.size() && (message[length] & 0xC0) == 0x80) --length;
  // A message may quote bytes that JSON cannot hold.
  std::string text;
  for (std::string_view rest = message.substr(0, length); !rest.empty();) {
    const std::size_t valid = valid_utf8_length(rest);
    text += rest.substr(0, valid);
    if (valid == rest.size()) break;
    text += fmt::format("\\x{:02x}", static_cast<unsigned char>(rest[valid]));
    rest.remove_prefix(valid + 1);
  }
  if (length < message.size()) text += "...";
  return {.status = status, .body = "{\"error\":" + json_string(std::move(text)) + "}\n"};
}

HttpError too_large(std::string_view what) {
  return {HttpStatus::too_large, std::string(what).append(kServeWording.body_bytes_hint)};
}

HttpError abandoned_error() { return {HttpStatus::unavailable, "the server is stopping"}; }

}  // namespace holdfast
