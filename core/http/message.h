#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "core/base/error.h"

namespace holdfast {

enum class HttpStatus : std::uint16_t {
  ok = 200,
  bad_request = 400,
  forbidden = 403,
  not_found = 404,
  method_not_allowed = 405,
  not_acceptable = 406,
  request_timeout = 408,
  too_large = 413,
  unsupported_media_type = 415,
  head_too_large = 431,
  internal_error = 500,
  unavailable = 503
};

struct WebRequest {
  std::string method;
  /// Without the query, and with its escapes undone.
  std::string path;
  // Empty if they were not sent.
  std::string content_type;
  std::string content_encoding;
  std::string accept;
  std::string host;
  std::string body;
  /// A stop is requested when the client has gone, or the server gives up on this request.
  std::stop_token abandoned;
};

/// Only `body` may hold text from a client: the other fields are sent without escaping.
struct WebResponse {
  HttpStatus status = HttpStatus::ok;
  std::string_view content_type = "application/json";
  std::string body;
  /// For `method_not_allowed`: the methods that the path takes.
  std::string_view allow;
  /// Further header lines, each of which ends with "\r\n".
  std::string headers;
};

/// Thrown to answer a request with `status` and the message.
class HttpError : public Error {
 public:
  HttpError(HttpStatus status, const std::string& message) : Error(message), status_(status) {}

  HttpStatus status() const { return status_; }

 private:
  HttpStatus status_;
};

/// Called on many threads at once. It may throw HttpError, or InputError for `bad_request`. Any
/// other exception is logged, and the client gets `internal_error` without the cause.
using HttpHandler = std::function<WebResponse(const WebRequest&)>;

}  // namespace holdfast
