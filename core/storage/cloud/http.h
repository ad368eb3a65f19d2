#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/clock.h"
#include "core/base/random.h"
#include "core/storage/cloud/environment.h"
#include "core/storage/store.h"

namespace holdfast {

/// By lower-case name.
using Headers = std::map<std::string, std::string, std::less<>>;

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  Headers headers;
  /// Sent end to end, and not copied.
  std::vector<Bytes> body;
  /// If it is not empty, the body of a successful response goes here.
  std::span<std::byte> into;
  /// For a metadata server: no proxy is used, and it may be slow to begin listening.
  bool is_local = false;
  /// Takes the place of the client's `HttpLimits::stall`.
  std::optional<Duration> stall;
};

struct HttpResponse {
  /// 0 if no whole response came, and `failure` says why.
  long status = 0;
  std::string failure;
  Headers headers;
  std::string body;
  /// How much of the request's `into` was filled.
  std::size_t received = 0;
  /// Another attempt may do better.
  bool is_transient = false;
  /// Nothing listens there, or the name is unknown.
  bool is_unreachable = false;
  int attempts = 1;

  bool is_ok() const { return status / 100 == 2 && !is_transient; }
  /// Empty if there is none.
  std::string header(std::string_view name) const;
};

/// Throws "`what`: HTTP 503 (`detail`)": Outage if it was transient, and else Refused.
[[noreturn]] void throw_http_error(std::string_view what, const HttpResponse& response,
                                   std::string_view detail = {});

struct HttpLimits {
  /// For connecting, and for any time in which no byte moves.
  Duration stall{};
  /// No attempt begins later than this after the first.
  Duration timeout{};

  /// From HOLDFAST_BUCKET_TIMEOUT. Throws InputError.
  static HttpLimits of(const CloudEnvironment& environment);
};

/// Jittered pauses that grow, for one operation.
class Backoff {
 public:
  Backoff(Duration timeout, const std::atomic<bool>& is_cancelled);

  /// Sleeps, or returns false if it is time to give up.
  bool pause();

 private:
  Instant deadline_;
  Duration next_;
  RandomStream random_;
  const std::atomic<bool>& is_cancelled_;
};

/// Makes requests over connections that it keeps. Calls block, and any thread may make them. It
/// follows no redirect, so that credentials go only where they are sent.
class HttpClient {
 public:
  HttpClient(HttpLimits limits, const CloudEnvironment& environment);

  /// One attempt.
  HttpResponse send(const HttpRequest& request) const;
  /// Sends what `make` returns until the response is not transient or the timeout is over. `review`
  /// may overrule a response's `is_transient`.
  HttpResponse send_with_retries(const std::function<HttpRequest()>& make,
                                 const std::function<void(HttpResponse&)>& review = {}) const;

  const HttpLimits& limits() const { return limits_; }
  Backoff backoff() const { return {limits_.timeout, is_cancelled_}; }
  /// Makes all requests, present and future, fail within a second.
  void cancel() { is_cancelled_ = true; }

 private:
  struct CloseHandle {
    void operator()(void* handle) const;
  };
  using Handle = std::unique_ptr<void, CloseHandle>;

  Handle take_handle() const;
  void keep_handle(Handle handle) const;

  HttpLimits limits_;
  std::optional<std::string> authorities_;
  std::atomic<bool> is_cancelled_ = false;
  mutable std::atomic<bool> has_been_answered_ = false;
  mutable std::mutex mutex_;
  mutable std::vector<Handle> idle_;
};

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
std::size_t total_size(std::span<const Bytes> parts);
/// At most `size` bytes from `offset` of `parts`, end to end.
std::vector<Bytes> slice_of(std::span<const Bytes> parts, std::size_t offset, std::size_t size);

}  // namespace holdfast
