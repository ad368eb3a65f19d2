#pragma once

#include <cstdint>
#include <string>

namespace holdfast {

/// Where a replica listens.
struct Address {
  /// A name or a numeric address, without brackets.
  std::string host;
  std::uint16_t port = 0;
  /// Names a socket that only the processes of the same host can reach, and over which tensors go
  /// through shared memory. Empty if there is none.
  std::string local;

  bool operator==(const Address&) const = default;
};

/// "node3:2222", "[::1]:2222".
inline std::string to_string(const Address& address) {
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return (is_ipv6 ? "[" + address.host + "]" : address.host) + ":" + std::to_string(address.port);
}

}  // namespace holdfast
