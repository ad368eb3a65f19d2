#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace holdfast {

/// A socket address: IPv4, IPv6 or Unix.
class Endpoint {
 public:
  /// Nothing if `host` is a name.
  static std::optional<Endpoint> numeric(const std::string& host, std::uint16_t port);
  /// Blocks for as long as the name service does. Throws Error if it gives no address.
  static std::vector<Endpoint> look_up(const std::string& host, std::uint16_t port);
  /// An abstract Unix socket. Nothing if the name is empty or too long for one.
  static std::optional<Endpoint> local(std::string_view name);

  /// Nothing if the socket has no such end.
  static std::optional<Endpoint> near_end(int socket);
  static std::optional<Endpoint> far_end(int socket);

  int family() const { return storage_.ss_family; }
  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }

  /// The numeric host, or a Unix socket's abstract name. IPv4 mapped into IPv6 reads as IPv4.
  std::string host() const;
  std::uint16_t port() const;
  bool is_loopback() const;

 private:
  /// Returns what getaddrinfo does.
  static int find(const std::string& host, std::uint16_t port, int flags,
                  std::vector<Endpoint>& found);
  sockaddr* writable_data() { return reinterpret_cast<sockaddr*>(&storage_); }

  sockaddr_storage storage_{};
  socklen_t size_ = sizeof(storage_);
};

/// "10.0.0.7:2222", "[::1]:2222".
std::string to_string(const Endpoint& endpoint);

/// Whether the peer's address is neither loopback nor that of our own end.
bool crosses_hosts(const Endpoint& near, const Endpoint& far);

}  // namespace holdfast
