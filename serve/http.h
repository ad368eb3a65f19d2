#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "core/base/clock.h"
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
  /// Stopped when the server no longer waits for the response.
  std::stop_token abandoned;
};

/// Only the body may hold anything that a client has sent.
struct WebResponse {
  HttpStatus status = HttpStatus::ok;
  std::string_view content_type = "application/json";
  std::string body;
  /// The methods that the path takes, with `method_not_allowed`.
  std::string_view allow;
};

/// Many threads call it at once. It throws Refusal, or InputError for `bad_request`; anything else
/// is the server's own fault.
using HttpHandler = std::function<WebResponse(const WebRequest&)>;

class Refusal : public Error {
 public:
  Refusal(HttpStatus status, const std::string& message) : Error(message), status_(status) {}

  HttpStatus status() const { return status_; }

 private:
  HttpStatus status_;
};

/// {"error": MESSAGE}, whatever bytes the message holds.
WebResponse error_response(HttpStatus status, std::string_view message);

struct ServerLimits {
  std::size_t connections = 256;
  std::size_t head_bytes = 16 << 10;
  std::size_t body_bytes = 16 << 20;
  /// For a request's whole head, and for any progress with a body or a response.
  Duration stall = std::chrono::seconds(10);
  /// For a whole body, and for a whole response.
  Duration transfer = std::chrono::seconds(60);
  /// Between requests. Load balancers must close first, and most do after 60 s.
  Duration idle = std::chrono::seconds(75);
  /// A connection that has been idle for less may be about to send, and is not closed early.
  Duration grace = std::chrono::seconds(1);
  /// SageMaker and Kubernetes kill 30 s after SIGTERM.
  Duration drain = std::chrono::seconds(25);
};

/// Names the flag that raises every limit on a request's size.
Refusal too_large(std::string_view what);

}  // namespace holdfast
