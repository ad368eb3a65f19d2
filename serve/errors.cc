#include "serve/errors.h"

#include "core/job/json_text.h"
#include "data/formats/encoding.h"

namespace holdfast {

WebResponse error_response(HttpStatus status, std::string_view message) {
  constexpr std::size_t kMostBytes = 1000;
  std::size_t length = std::min(message.size(), kMostBytes);
  while (length > 0 && length < message.size() && (message[length] & 0xC0) == 0x80) --length;
  std::string text;
  if (is_utf8(message.substr(0, length))) {
    text = message.substr(0, length);
  } else {
    append_latin1(message.substr(0, length), text);
  }
  if (length < message.size()) text += "...";
  return {.status = status, .body = "{\"error\":" + json_string(std::move(text)) + "}\n"};
}

HttpError too_large(std::string_view what) {
  return {HttpStatus::too_large, std::string(what).append(kServeWording.body_bytes_hint)};
}

}  // namespace holdfast
