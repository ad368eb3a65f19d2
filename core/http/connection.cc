#include "core/http/connection.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cerrno>
#include <charconv>
#include <limits>
#include <utility>

#include "core/base/awake_clock.h"
#include "core/base/text.h"
#include "core/base/thread.h"
#include "core/net/listener.h"

// Beast parses, and the waiting is done here, so that a deadline covers a whole head or body: a
// client cannot keep its place by sending a byte now and then.

namespace holdfast {
namespace {

namespace http = boost::beast::http;
using Parser = http::request_parser<http::string_body>;

constexpr std::size_t kReadBytes = 64 << 10;
constexpr std::string_view kEndOfHead = "\r\n\r\n";

/// What every response begins with.
constexpr std::string_view kProbe = "H";

/// The client has gone, or does not take its response.
struct Hangup {};

Instant now() { return awake_now(); }

bool poll_until(std::span<pollfd> files, Instant deadline) {
  return wait_awake(deadline - now(), [&](Duration left) {
    const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(left).count();
    return ::poll(files.data(), files.size(), static_cast<int>(milliseconds)) > 0;
  });
}

bool is_ready(const FileDescriptor& file, short events, Instant deadline) {
  pollfd waiting{.fd = file.get(), .events = events};
  return poll_until({&waiting, 1}, deadline);
}

/// Appends what comes next. False if nothing does before the deadline.
bool receive(const FileDescriptor& socket, Instant deadline, std::string& input) {
  std::array<char, kReadBytes> bytes;
  while (now() < deadline) {
    const ssize_t count = ::recv(socket.get(), bytes.data(), bytes.size(), 0);
    if (count > 0) {
      input.append(bytes.data(), static_cast<std::size_t>(count));
      return true;
    }
    if (count == 0 || errno != EAGAIN) throw Hangup{};
    is_ready(socket, POLLIN, deadline);
  }
  return false;
}

void transmit(const FileDescriptor& socket, std::string_view bytes, int flags,
              const ServerLimits& limits) {
  const Instant deadline = now() + limits.transfer;
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket.get(), bytes.data(), bytes.size(), flags | MSG_NOSIGNAL);
    if (count > 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno != EAGAIN || now() >= deadline ||
               !is_ready(socket, POLLOUT, std::min(deadline, now() + limits.stall))) {
      throw Hangup{};
    }
  }
}

/// Closing a socket with unread input resets it, and the client would lose the response.
void linger(const FileDescriptor& socket, Duration timeout) {
  ::shutdown(socket.get(), SHUT_WR);
  const Instant deadline = now() + timeout;
  for (std::string unwanted; receive(socket, deadline, unwanted);) unwanted.clear();
}

/// Some clients send a line end after a body.
void skip_line_ends(std::string& input) { input.erase(0, input.find_first_not_of("\r\n")); }

std::string unescaped(std::string_view path) {
  std::string text;
  for (std::size_t i = 0; i < path.size(); ++i) {
    std::uint8_t byte = 0;
    const char* const digits = path.data() + i + 1;
    const bool is_escape = path[i] == '%' && i + 2 < path.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    text += is_escape ? static_cast<char>(byte) : path[i];
    if (is_escape) i += 2;
  }
  return text;
}

/// Whether a Host header, such as "[::1]:8000", names anything but loopback.
bool is_foreign_host(std::string_view header) {
  const std::string_view host = header.starts_with('[') ? header.substr(1, header.find(']') - 1)
                                                        : header.substr(0, header.find(':'));
  return !header.empty() && !is_loopback(host) && !boost::beast::iequals(host, "localhost") &&
         !boost::beast::iequals(host, "localhost.");
}

/// Reads one request. Its calls throw HttpError and Hangup.
class RequestReader {
 public:
  RequestReader(const FileDescriptor& socket, std::string& input, const HttpServerOptions& options)
      : socket_(socket), input_(input), options_(options), limits_(options.limits) {
    parser_.header_limit(static_cast<std::uint32_t>(limits_.head_bytes));
    parser_.body_limit(options.reads_bodies ? limits_.body_bytes
                                            : std::numeric_limits<std::uint64_t>::max());
  }

  WebRequest read() {
    read_head();
    if (options_.reads_bodies && !parser_.is_done()) read_body();
    const std::string_view target = parser_.get().target();
    return {.method = parser_.get().method_string(),
            .path = unescaped(target.substr(0, target.find('?'))),
            .content_type = field(http::field::content_type),
            .content_encoding = field(http::field::content_encoding),
            .accept = field(http::field::accept),
            .host = field(http::field::host),
            .body = std::move(parser_.get().body())};
  }

  /// Whether all of the request has been taken from the socket.
  bool is_done() const { return parser_.is_done(); }
  bool keeps_alive() const { return parser_.keep_alive(); }

 private:
  /// A repeated header is joined into a list.
  std::string field(http::field name) const {
    std::string value;
    for (auto [one, end] = parser_.get().equal_range(name); one != end; ++one) {
      value.append(value.empty() ? "" : ",").append(one->value());
    }
    return value;
  }

  void read_head() {
    const Instant deadline = now() + limits_.stall;
    while (std::string_view(input_).substr(0, limits_.head_bytes).find(kEndOfHead) ==
           std::string_view::npos) {
      if (input_.size() >= limits_.head_bytes) refuse_long("head");
      if (!receive(socket_, deadline, input_)) refuse_slow("head");
    }
    skip_line_ends(input_);
    parse();
    if (!parser_.is_header_done()) throw HttpError(HttpStatus::bad_request, "the request is empty");
    // Otherwise its body would pass for the next request.
    const std::string coding = field(http::field::transfer_encoding);
    if (!coding.empty() && !boost::beast::iequals(coding, "chunked")) {
      throw HttpError(HttpStatus::bad_request, "Transfer-Encoding can only be chunked");
    }
  }

  void read_body() {
    if (parser_.get().version() > 10 &&
        boost::beast::iequals(field(http::field::expect), "100-continue")) {
      transmit(socket_, "HTTP/1.1 100 Continue\r\n\r\n", 0, limits_);
    }
    const Instant deadline = now() + limits_.transfer;
    parser_.eager(true);
    for (parse(); !parser_.is_done(); parse()) {
      if (input_.size() > limits_.head_bytes) refuse_long("trailer, or a chunk's first line,");
      if (!receive(socket_, std::min(deadline, now() + limits_.stall), input_)) refuse_slow("body");
    }
  }

  void parse() {
    // Beast throws on a field of 64 KiB, so it is given less than that at a time.
    for (std::size_t taken = 1; taken > 0 && !input_.empty() && !parser_.is_done();) {
      boost::beast::error_code error;
      taken = parser_.put({input_.data(), std::min(input_.size(), 2 * limits_.head_bytes)}, error);
      input_.erase(0, taken);
      if (error == http::error::body_limit) {
        throw HttpError(HttpStatus::too_large, fmt::format("the body has more than {}{}",
                                                           counted(limits_.body_bytes, "byte"),
                                                           options_.wording.body_bytes_hint));
      }
      if (error && error != http::error::need_more) {
        throw HttpError(HttpStatus::bad_request,
                        "the request is not valid HTTP: " + error.message());
      }
      if (!parser_.eager()) return;
    }
  }

  [[noreturn]] void refuse_long(std::string_view part) const {
    throw HttpError(HttpStatus::head_too_large,
                    fmt::format("the request's {} has more than {}", part,
                                counted(limits_.head_bytes, "byte")));
  }

  [[noreturn]] static void refuse_slow(std::string_view part) {
    throw HttpError(HttpStatus::request_timeout,
                    fmt::format("the request's {} did not arrive in time", part));
  }

  const FileDescriptor& socket_;
  std::string& input_;
  const HttpServerOptions& options_;
  const ServerLimits& limits_;
  Parser parser_;
};

}  // namespace

std::string head_of(const WebResponse& response, bool keeps_alive, std::string_view extra_headers) {
  const auto status = static_cast<unsigned>(response.status);
  std::string head = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: {}\r\n"
      "X-Content-Type-Options: nosniff\r\n{}",
      status, std::string_view(http::obsolete_reason(http::int_to_status(status))),
      response.content_type, response.body.size(), keeps_alive ? "keep-alive" : "close",
      extra_headers);
  if (!response.allow.empty()) head += fmt::format("Allow: {}\r\n", response.allow);
  if (response.status == HttpStatus::unavailable) head += "Retry-After: 1\r\n";
  return head + response.headers + "\r\n";
}

HttpConnection::HttpConnection(FileDescriptor socket, HttpService& service)
    : socket_(std::move(socket)),
      service_(service),
      thread_(start_thread("http", [this] { serve(); })) {}

HttpConnection::~HttpConnection() {
  abandon();
  ::shutdown(socket_.get(), SHUT_RDWR);
}

std::optional<Instant> HttpConnection::idle_since() const {
  const std::scoped_lock lock(mutex_);
  return idle_since_;
}

bool HttpConnection::evict() {
  const std::scoped_lock lock(mutex_);
  is_evicted_ = idle_since_.has_value();
  return is_evicted_;
}

// A client that has only closed its sending side, as `nc -N` does, still waits for the response. It
// looks like one that has gone until it is sent something, which only the latter answers by a
// reset.
bool HttpConnection::has_lost_client() {
  const std::scoped_lock lock(mutex_);
  if (!is_handling_ || !is_ready(socket_, POLLRDHUP, now())) return false;
  if (!has_sent_probe_) {
    has_sent_probe_ = ::send(socket_.get(), kProbe.data(), kProbe.size(), MSG_NOSIGNAL) > 0;
  }
  return is_ready(socket_, POLLHUP, now());
}

void HttpConnection::begin_handling() {
  const std::scoped_lock lock(mutex_);
  is_handling_ = true;
}

std::size_t HttpConnection::end_handling() {
  const std::scoped_lock lock(mutex_);
  is_handling_ = false;
  return std::exchange(has_sent_probe_, false) ? kProbe.size() : 0;
}

void HttpConnection::serve() {
  try {
    Duration timeout = service_.options.limits.stall;
    while (await_request(timeout) && exchange()) timeout = service_.options.limits.idle;
  } catch (const Hangup&) {  // NOLINT(bugprone-empty-catch): there is nobody left to tell
  } catch (const std::exception& error) {
    service_.options.log(fmt::format("a connection failed: {}", error.what()));
  }
  has_ended_ = true;
  service_.ended.ring();
}

bool HttpConnection::await_request(Duration timeout) {
  skip_line_ends(input_);
  if (!input_.empty()) return true;
  const Instant since = now();
  {
    const std::scoped_lock lock(mutex_);
    idle_since_ = since;
  }
  std::array files{pollfd{.fd = socket_.get(), .events = POLLIN},
                   pollfd{.fd = service_.closing.file().get(), .events = POLLIN}};
  const bool has_input = poll_until(files, since + timeout) &&
                         is_ready(socket_, POLLIN, since + service_.options.limits.grace);
  const std::scoped_lock lock(mutex_);
  idle_since_.reset();
  return has_input && !is_evicted_;
}

bool HttpConnection::exchange() {
  const HttpServerOptions& options = service_.options;
  const ServerLimits& limits = options.limits;
  RequestReader reader(socket_, input_, options);
  WebResponse response;
  bool is_whole = false;
  bool wants_body = true;
  try {
    WebRequest request = reader.read();
    is_whole = reader.is_done();
    wants_body = request.method != "HEAD";
    request.abandoned = abandoned_.get_token();
    begin_handling();
    response = handle(request);
  } catch (const HttpError& error) {
    response = options.wording.error_response(error.status(), error.what());
  }

  const std::size_t sent = end_handling();
  const bool keeps_alive = options.keeps_alive && is_whole && reader.keeps_alive() &&
                           !is_ready(service_.closing.file(), POLLIN, now());
  const std::string_view body = wants_body ? std::string_view(response.body) : "";
  transmit(socket_, head_of(response, keeps_alive, options.extra_headers).substr(sent),
           body.empty() ? 0 : MSG_MORE, limits);
  transmit(socket_, body, 0, limits);
  if (keeps_alive) return true;
  // A client that was answered early may read nothing until it has sent all.
  if (!is_whole && response.status != HttpStatus::request_timeout) {
    linger(socket_, limits.stall);
  } else if (!is_whole || is_ready(socket_, POLLIN, now())) {
    linger(socket_, limits.grace);
  }
  return false;
}

WebResponse HttpConnection::handle(const WebRequest& request) const {
  const HttpWording& wording = service_.options.wording;
  if (service_.is_on_loopback && is_foreign_host(request.host)) {
    return wording.error_response(HttpStatus::forbidden, wording.foreign_host);
  }
  try {
    return service_.options.handler(request);
  } catch (const HttpError& error) {
    return wording.error_response(error.status(), error.what());
  } catch (const InputError& error) {
    return wording.error_response(HttpStatus::bad_request, error.what());
  } catch (const std::exception& error) {
    // The cause may name the server's files.
    service_.options.log(fmt::format("a request failed: {}", error.what()));
    return wording.error_response(HttpStatus::internal_error,
                                  "the server failed; its log says why");
  }
}

}  // namespace holdfast
