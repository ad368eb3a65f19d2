#include "core/http/server.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/base/awake_clock.h"
#include "core/base/text.h"
#include "core/net/listener.h"
#include "core/net/socket.h"

namespace holdfast {
namespace {

constexpr int kTickMilliseconds = 100;
constexpr std::size_t kMostTurnedAway = 256;

FileDescriptor listen_for_http(const Address& address, const HttpWording& wording) {
  const std::string failure =
      fmt::format("{} {}", wording.cannot_listen, printable(to_string(address)));
  FileDescriptor socket = bind_socket(address, failure);
  if (::listen(socket.get(), SOMAXCONN) != 0) throw InputError(with_errno(failure));
  return socket;
}

pollfd readable(const FileDescriptor& file) { return {.fd = file.get(), .events = POLLIN}; }

}  // namespace

HttpServer::HttpServer(const Address& wanted, HttpServerOptions options)
    : service_{.options = std::move(options)},
      listener_(listen_for_http(wanted, service_.options.wording)) {
  expect(service_.options.wording.error_response != nullptr, "a server can word its errors");
  const Endpoint bound = Endpoint::near_end(listener_.get()).value();
  address_ = {.host = bound.host(), .port = bound.port()};
  service_.is_on_loopback = bound.is_loopback();
}

void HttpServer::run(const FileDescriptor& stop) {
  while (true) {
    std::array files{readable(stop), readable(listener_), readable(service_.ended.file())};
    ::poll(files.data(), files.size(), kTickMilliseconds);
    if (files[0].revents != 0) return;
    sweep();
    if (files[1].revents == 0 || accept_one() || errno == EAGAIN) continue;
    // Descriptors or memory have run out. The listener stays readable, so this must not spin.
    service_.options.log(with_errno("cannot take a connection"));
    ::poll(files.data(), 1, kTickMilliseconds);
  }
}

std::size_t HttpServer::drain() {
  const Instant deadline = awake_now() + service_.options.limits.drain;
  service_.closing.ring();
  // These clients have been told by the kernel that they are connected.
  for (int waiting = 0; waiting < SOMAXCONN && accept_one();) ++waiting;
  listener_ = FileDescriptor();
  for (sweep(); !connections_.empty() && awake_now() < deadline; sweep()) {
    pollfd ended = readable(service_.ended.file());
    ::poll(&ended, 1, kTickMilliseconds);
  }
  const std::size_t cut = connections_.size();
  for (HttpConnection& connection : connections_) connection.abandon();
  connections_.clear();
  return cut;
}

bool HttpServer::accept_one() {
  FileDescriptor socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) return errno == ECONNABORTED;
  if (!make_room()) {
    turn_away(std::move(socket));
    return true;
  }
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  try {
    connections_.emplace_back(std::move(socket), service_);
  } catch (const Error& error) {
    service_.options.log(error.what());
  }
  return true;
}

bool HttpServer::make_room() {
  if (connections_.size() < service_.options.limits.connections) return true;
  if (service_.options.when_full == WhenFull::replace_oldest) {
    connections_.pop_front();
    return true;
  }
  const auto idle_since = [](const HttpConnection& connection) {
    return connection.idle_since().value_or(Instant::max());
  };
  const auto idlest = std::ranges::min_element(connections_, {}, idle_since);
  if (idle_since(*idlest) > awake_now() - service_.options.limits.grace || !idlest->evict()) {
    return false;
  }
  connections_.erase(idlest);
  return true;
}

void HttpServer::turn_away(FileDescriptor socket) {
  const HttpServerOptions& options = service_.options;
  const WebResponse response = options.wording.error_response(
      HttpStatus::unavailable, fmt::format("the server is at its limit of {}{}",
                                           counted(options.limits.connections, "connection"),
                                           options.wording.connections_hint));
  const std::string text = head_of(response, false, options.extra_headers) + response.body;
  ::send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL);
  ::shutdown(socket.get(), SHUT_WR);
  if (turned_away_.size() == kMostTurnedAway) turned_away_.pop_front();
  turned_away_.push_back({std::move(socket), awake_now() + options.limits.grace});
}

void HttpServer::sweep() {
  service_.ended.silence();
  const Instant now = awake_now();
  // It takes a system call for each request under way, so not for every connection that comes.
  if (now >= next_client_check_) {
    next_client_check_ = now + std::chrono::milliseconds(kTickMilliseconds / 2);
    for (HttpConnection& connection : connections_) {
      if (connection.has_lost_client()) connection.abandon();
    }
  }
  const Duration lifetime = service_.options.limits.lifetime.value_or(Duration::max());
  connections_.remove_if([&](const HttpConnection& connection) {
    return connection.has_ended() || now - connection.accepted() > lifetime;
  });
  while (!turned_away_.empty() && turned_away_.front().until <= now) {
    turned_away_.pop_front();
  }
}

}  // namespace holdfast
