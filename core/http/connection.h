#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "core/base/awake_clock.h"
#include "core/base/file_descriptor.h"
#include "core/http/options.h"
#include "core/net/doorbell.h"

namespace holdfast {

/// What a server shares with its connections.
struct HttpService {
  HttpServerOptions options;
  bool is_on_loopback = false;
  /// Rung once, when no further requests are wanted.
  Doorbell closing;

  /// Rung by each connection that ends.
  Doorbell ended;
};

/// One client's requests, read and answered in turn on a thread of its own. Its methods are for the
/// server's thread.
class HttpConnection {
 public:
  /// `socket` must not block, and `service` must outlive this. Throws Error if there is no thread.
  HttpConnection(FileDescriptor socket, HttpService& service);
  HttpConnection(const HttpConnection&) = delete;
  HttpConnection& operator=(const HttpConnection&) = delete;
  HttpConnection(HttpConnection&&) = delete;
  HttpConnection& operator=(HttpConnection&&) = delete;
  /// Cuts the connection, and waits for the handler if that is running.
  ~HttpConnection();

  Instant accepted() const { return accepted_; }
  bool has_ended() const { return has_ended_; }
  /// Nothing while a request is under way.
  std::optional<Instant> idle_since() const;
  /// Makes an idle connection take no further request. False if one has just begun.
  bool evict();
  /// Tells the handler that its response is not wanted.
  void abandon() { abandoned_.request_stop(); }
  /// Whether the handler is at work for a client that has closed the connection. It does not wait,
  /// and may learn that only on a later call.
  bool has_lost_client();

 private:
  void serve();
  /// False if no request will come.
  bool await_request(Duration timeout);
  /// Reads and answers one request. Returns whether the connection can take another.
  bool exchange();
  WebResponse handle(const WebRequest& request) const;
  void begin_handling();
  /// Returns how many bytes of the response have been sent already.
  std::size_t end_handling();

  FileDescriptor socket_;
  HttpService& service_;
  Instant accepted_ = awake_now();
  /// Received and not yet parsed.
  std::string input_;
  std::atomic<bool> has_ended_ = false;
  std::stop_source abandoned_;

  mutable std::mutex mutex_;
  // Guarded by `mutex_`.
  std::optional<Instant> idle_since_;
  bool is_evicted_ = false;
  /// While it is set, the connection's thread leaves the socket alone.
  bool is_handling_ = false;
  bool has_sent_probe_ = false;

  std::jthread thread_;
};

/// The status line and the headers of a response.
std::string head_of(const WebResponse& response, bool keeps_alive, std::string_view extra_headers);

}  // namespace holdfast
