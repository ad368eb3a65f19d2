#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "core/base/address.h"
#include "core/base/file_descriptor.h"

namespace holdfast {

struct PageReply {
  int status = 200;
  std::string_view type = "text/plain; charset=utf-8";
  std::string body;
};

/// Answers GET and HEAD, and nothing else, on one thread of low priority. It lives in the master,
/// so whatever clients do it takes a bounded number of connections, bytes and seconds. On loopback
/// it answers only requests for a loopback name, so that no web site can read it by way of DNS.
class PageServer {
 public:
  /// Gets the path without its query, on the server's thread.
  using Answer = std::function<PageReply(std::string_view path)>;

  /// Throws Error if it cannot listen.
  PageServer(const Address& address, Answer answer);
  PageServer(const PageServer&) = delete;
  PageServer& operator=(const PageServer&) = delete;
  PageServer(PageServer&&) = delete;
  PageServer& operator=(PageServer&&) = delete;
  ~PageServer() { is_closing_ = true; }

 private:
  struct Client;

  void serve();
  /// Each is false once the client is done with.
  bool receive(Client& client) const;
  static bool send(Client& client);
  /// The whole response to a request's header.
  std::string respond(std::string_view header) const;

  FileDescriptor listener_;
  bool is_on_loopback_;
  Answer answer_;
  std::atomic<bool> is_closing_ = false;
  std::jthread thread_;
};

}  // namespace holdfast
