#include "core/net/listener.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/net/endpoint.h"
#include "core/net/job_key.h"
#include "core/net/socket.h"

namespace holdfast {
namespace {

/// Nothing, with `errno` set, on failure.
FileDescriptor listen_at(const Endpoint& endpoint) {
  FileDescriptor socket = open_socket(endpoint);
  if (!socket) return {};
  if (endpoint.family() != AF_UNIX) set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (endpoint.family() == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (::bind(socket.get(), endpoint.data(), endpoint.size()) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return {};
  }
  return socket;
}

FileDescriptor listen_on_tcp(const Address& wanted, Reach reach) {
  if (reach == Reach::loopback) {
    const std::optional<Endpoint> spelt = Endpoint::numeric(wanted.host, wanted.port);
    if (spelt && spelt->is_loopback()) return listen_at(*spelt);
    return listen_at(Endpoint::numeric("127.0.0.1", wanted.port).value());
  }
  FileDescriptor socket = listen_at(Endpoint::numeric("::", wanted.port).value());
  if (socket || errno == EADDRINUSE) return socket;
  return listen_at(Endpoint::numeric("0.0.0.0", wanted.port).value());
}

}  // namespace

Listener listen_on(const Address& wanted, Reach reach, bool with_local) {
  Listener listener{.address = {.host = wanted.host, .port = wanted.port}};
  Address& address = listener.address;
  if (address.host.empty() && reach == Reach::loopback) address.host = "127.0.0.1";

  const std::string failure = "cannot listen on " + to_string(address);
  listener.tcp = listen_on_tcp(address, reach);
  if (!listener.tcp) throw InputError(with_errno(failure));
  address.port = Endpoint::near_end(listener.tcp.get()).value().port();

  if (with_local) {
    address.local = fmt::format("holdfast-{:016x}{:016x}", random_token(), random_token());
    listener.local = listen_at(Endpoint::local(address.local).value());
    if (!listener.local) throw Error(with_errno("cannot listen on a Unix socket"));
  }
  return listener;
}

FileDescriptor bind_socket(const Address& wanted, std::string_view failure) {
  std::vector<Endpoint> endpoints;
  try {
    endpoints = Endpoint::look_up(wanted.host, wanted.port);
  } catch (const Error& error) {
    throw InputError(fmt::format("{}: {}", failure, error.what()));
  }
  // Of a name's addresses, clients are surest to try the one in IPv4.
  const auto ipv4 = std::ranges::find(endpoints, AF_INET, &Endpoint::family);
  if (ipv4 != endpoints.end()) std::iter_swap(endpoints.begin(), ipv4);
  std::string reason;
  for (const Endpoint& endpoint : endpoints) {
    FileDescriptor socket = open_socket(endpoint);
    if (socket) set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (socket && ::bind(socket.get(), endpoint.data(), endpoint.size()) == 0) return socket;
    // On another address, the name's clients would be split between two servers.
    if (errno == EADDRINUSE) throw InputError(with_errno(failure));
    reason = with_errno(failure);
  }
  throw InputError(reason);
}

bool is_loopback(std::string_view host) {
  if (host == "localhost") return true;
  const std::optional<Endpoint> endpoint = Endpoint::numeric(std::string(host), 0);
  return endpoint && endpoint->is_loopback();
}

}  // namespace holdfast
