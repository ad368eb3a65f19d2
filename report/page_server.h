#pragma once

#include <functional>
#include <mutex>
#include <string_view>
#include <thread>

#include "core/base/address.h"
#include "core/http/server.h"
#include "report/dashboard.h"

namespace holdfast {

/// What the master serves at `path`. It is unhealthy once it has been silent for `timeout`.
WebResponse answer_from(const Dashboard& dashboard, std::string_view path, Duration timeout);

/// Answers GET and HEAD, and nothing else, on threads of low priority. It lives in the master, so
/// whatever clients do it takes a bounded number of connections, bytes and seconds.
class PageServer {
 public:
  /// Gets the path without its query. Called on the server's threads, one call at a time.
  using Answer = std::function<WebResponse(std::string_view path)>;

  /// Throws Error if it cannot listen.
  PageServer(const Address& address, Answer answer);
  PageServer(const PageServer&) = delete;
  PageServer& operator=(const PageServer&) = delete;
  PageServer(PageServer&&) = delete;
  PageServer& operator=(PageServer&&) = delete;
  /// Cuts every connection, and waits for the calls of `answer` that are under way.
  ~PageServer() { stop_.ring(); }

 private:
  WebResponse respond(const WebRequest& request);

  Answer answer_;
  /// Held around `answer_`, so that drawing pages takes at most one core from the job.
  std::mutex mutex_;
  Doorbell stop_;
  HttpServer server_;
  std::jthread thread_;
};

}  // namespace holdfast
