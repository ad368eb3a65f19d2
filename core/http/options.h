#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/http/message.h"

namespace holdfast {

struct ServerLimits {
  std::size_t connections = 256;
  /// At most 32 KiB.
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
  /// For HttpServer::drain. SageMaker and Kubernetes kill 30 s after SIGTERM.
  Duration drain = std::chrono::seconds(25);
  /// A connection is cut at this age, whatever it is doing.
  std::optional<Duration> lifetime;
};

/// What a new connection meets when the server has all that it may.
enum class WhenFull : std::uint8_t {
  /// It replaces the one that has been idle for longest, or else gets `unavailable`.
  replace_idle,
  /// It replaces the oldest, even in mid-request, so that slow clients cannot keep it out.
  replace_oldest,
};

/// How a server words its errors, which name the flags of the command that runs it.
struct HttpWording {
  /// Makes the response for an error. `message` may hold any bytes.
  WebResponse (*error_response)(HttpStatus status, std::string_view message) = nullptr;
  /// Followed by the address.
  std::string_view cannot_listen = "cannot listen on";
  /// The message when the Host header is refused.
  std::string_view foreign_host;
  // Each is appended to the message about that limit.
  std::string_view body_bytes_hint;
  std::string_view connections_hint;
};

/// The text that it views must outlive the server.
struct HttpServerOptions {
  HttpHandler handler;
  ServerLimits limits;
  WhenFull when_full = WhenFull::replace_idle;
  /// If false, every connection is closed after its first response.
  bool keeps_alive = true;
  /// If false, a request is answered from its head, and its body is dropped unparsed.
  bool reads_bodies = true;
  /// Added to every response. Each line ends with "\r\n".
  std::string_view extra_headers;
  HttpWording wording;
  /// Gets the server's own failures, and none of its clients'.
  Log log = [](std::string_view /*line*/) {};
};

}  // namespace holdfast
