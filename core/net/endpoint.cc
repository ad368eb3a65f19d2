#include "core/net/endpoint.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <array>
#include <cstddef>
#include <cstring>

#include "core/base/address.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

/// An abstract name follows a zero byte, and ends with the address.
constexpr std::size_t kNameOffset = offsetof(sockaddr_un, sun_path) + 1;

}  // namespace

int Endpoint::find(const std::string& host, std::uint16_t port, int flags,
                   std::vector<Endpoint>& found) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first);
  if (code != 0) return code;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    Endpoint& endpoint = found.emplace_back();
    std::memcpy(&endpoint.storage_, entry->ai_addr, entry->ai_addrlen);
    endpoint.size_ = entry->ai_addrlen;
  }
  ::freeaddrinfo(first);
  return 0;
}

std::optional<Endpoint> Endpoint::numeric(const std::string& host, std::uint16_t port) {
  std::vector<Endpoint> found;
  if (find(host, port, AI_NUMERICHOST, found) != 0) return std::nullopt;
  return found.front();
}

std::vector<Endpoint> Endpoint::look_up(const std::string& host, std::uint16_t port) {
  std::vector<Endpoint> found;
  if (const int code = find(host, port, 0, found); code != 0) {
    throw Error(fmt::format("cannot resolve {}: {}", host, ::gai_strerror(code)));
  }
  return found;
}

std::optional<Endpoint> Endpoint::local(std::string_view name) {
  if (name.empty() || kNameOffset + name.size() > sizeof(sockaddr_un)) return std::nullopt;
  Endpoint endpoint;
  endpoint.storage_.ss_family = AF_UNIX;
  name.copy(reinterpret_cast<char*>(&endpoint.storage_) + kNameOffset, name.size());
  endpoint.size_ = static_cast<socklen_t>(kNameOffset + name.size());
  return endpoint;
}

std::optional<Endpoint> Endpoint::near_end(int socket) {
  Endpoint endpoint;
  if (::getsockname(socket, endpoint.writable_data(), &endpoint.size_) != 0) return std::nullopt;
  return endpoint;
}

std::optional<Endpoint> Endpoint::far_end(int socket) {
  Endpoint endpoint;
  if (::getpeername(socket, endpoint.writable_data(), &endpoint.size_) != 0) return std::nullopt;
  return endpoint;
}

std::string Endpoint::host() const {
  if (family() == AF_UNIX) {
    if (size_ <= kNameOffset) return {};
    return {reinterpret_cast<const char*>(&storage_) + kNameOffset, size_ - kNameOffset};
  }
  std::array<char, NI_MAXHOST> text{};
  ::getnameinfo(data(), size_, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  constexpr std::string_view kMapped = "::ffff:";
  const std::string_view host = text.data();
  const bool is_mapped = host.starts_with(kMapped) && host.find('.') != std::string_view::npos;
  return std::string(is_mapped ? host.substr(kMapped.size()) : host);
}

std::uint16_t Endpoint::port() const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  sockaddr_in address{};
  std::memcpy(&address, &storage_, sizeof(address));
  return family() == AF_UNIX ? 0 : ntohs(address.sin_port);
}

bool Endpoint::is_loopback() const {
  const std::string text = host();
  return family() != AF_UNIX && (text.starts_with("127.") || text == "::1");
}

std::string to_string(const Endpoint& endpoint) {
  return to_string(Address{.host = endpoint.host(), .port = endpoint.port()});
}

bool crosses_hosts(const Endpoint& near, const Endpoint& far) {
  return !far.is_loopback() && far.host() != near.host();
}

}  // namespace holdfast
