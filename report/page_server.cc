#include "report/page_server.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <cerrno>
#include <vector>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/base/thread.h"
#include "core/net/listener.h"
#include "report/page_port.h"

namespace holdfast {
namespace {

namespace http = boost::beast::http;
using namespace std::chrono_literals;

constexpr std::size_t kMostClients = 32;
/// Browsers send the cookies of every program that has used localhost.
constexpr std::size_t kMostHeaderBytes = 32 << 10;
constexpr Duration kTimeForClient = 30s;
constexpr std::chrono::milliseconds kLookUpEvery = 200ms;
constexpr int kNiceness = 5;

std::string response_of(const PageReply& reply, bool with_body = true) {
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n"
      "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n{}",
      reply.status, std::string_view(http::obsolete_reason(http::int_to_status(reply.status))),
      reply.type, reply.body.size(), with_body ? std::string_view(reply.body) : "");
}

bool may_try_again() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

struct PageServer::Client {
  FileDescriptor socket;
  Instant deadline;
  std::string request;
  std::string response;
  std::size_t sent = 0;

  bool is_sending() const { return sent < response.size(); }
};

PageServer::PageServer(const Address& address, Answer answer)
    : listener_(PagePort::bind(address).socket),
      is_on_loopback_(is_loopback(address.host)),
      answer_(std::move(answer)) {
  if (::listen(listener_.get(), SOMAXCONN) != 0) {
    throw Error(with_errno("cannot serve the page at " + to_string(address)));
  }
  thread_ = start_thread("page", [this] { serve(); });
}

void PageServer::serve() {
  ::setpriority(PRIO_PROCESS, 0, std::max(kNiceness, ::getpriority(PRIO_PROCESS, 0)));
  std::vector<Client> clients;
  while (!is_closing_) {
    std::vector<pollfd> watched{{.fd = listener_.get(), .events = POLLIN}};
    for (const Client& client : clients) {
      watched.push_back({.fd = client.socket.get(),
                         .events = static_cast<short>(client.is_sending() ? POLLOUT : POLLIN)});
    }
    ::poll(watched.data(), watched.size(), kLookUpEvery.count());
    const Instant now = Instant::clock::now();
    for (std::size_t index = 0; index < clients.size(); ++index) {
      Client& client = clients[index];
      const bool stays =
          watched[index + 1].revents == 0 || (client.is_sending() ? send(client) : receive(client));
      if (!stays || now > client.deadline) client.socket = {};
    }
    std::erase_if(clients, [](const Client& client) { return !client.socket; });

    if (watched.front().revents == 0) continue;
    FileDescriptor socket(
        ::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      // Out of descriptors, the listener would stay ready.
      if (!may_try_again()) std::this_thread::sleep_for(kLookUpEvery);
      continue;
    }
    // The oldest goes, so that idle connections cannot keep a health check out.
    if (clients.size() == kMostClients) clients.erase(clients.begin());
    clients.push_back({.socket = std::move(socket), .deadline = now + kTimeForClient});
  }
}

bool PageServer::receive(Client& client) const {
  std::array<char, 4096> chunk{};
  const ssize_t count = ::recv(client.socket.get(), chunk.data(), chunk.size(), 0);
  if (count <= 0) return count < 0 && may_try_again();
  // What follows the header is read and dropped: closing on it would lose the client its answer.
  if (!client.response.empty()) return true;
  client.request.append(chunk.data(), count);
  if (client.request.size() > kMostHeaderBytes) {
    client.response = response_of({.status = 431, .body = "the request is too long\n"});
  } else if (client.request.find("\r\n\r\n") != std::string::npos) {
    client.response = respond(client.request);
  }
  return true;
}

bool PageServer::send(Client& client) {
  const std::string_view rest = std::string_view(client.response).substr(client.sent);
  const ssize_t count = ::send(client.socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (count < 0) return may_try_again();
  client.sent += count;
  if (!client.is_sending()) ::shutdown(client.socket.get(), SHUT_WR);
  return true;
}

std::string PageServer::respond(std::string_view header) const {
  http::request_parser<http::empty_body> parser;
  parser.header_limit(kMostHeaderBytes);
  parser.body_limit(std::numeric_limits<std::uint64_t>::max());
  boost::beast::error_code error;
  parser.put(boost::asio::const_buffer(header.data(), header.size()), error);
  if (error) return response_of({.status = 400, .body = error.message() + "\n"});

  const auto& request = parser.get();
  const bool with_body = request.method() != http::verb::head;
  const std::string_view host = request[http::field::host];
  const std::string_view target = request.target();
  PageReply reply;
  if (with_body && request.method() != http::verb::get) {
    reply = {.status = 405, .body = "the page is read-only\n"};
  } else if (is_on_loopback_ && is_foreign_host(host)) {
    reply = {.status = 403, .body = "ask for localhost, or train with --listen HOST:PORT\n"};
  } else {
    try {
      reply = answer_(target.substr(0, target.find('?')));
    } catch (const std::exception& failure) {
      reply = {.status = 500, .body = fmt::format("{}\n", failure.what())};
    }
  }
  return response_of(reply, with_body);
}

}  // namespace holdfast
