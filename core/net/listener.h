#pragma once

#include <cstdint>
#include <string_view>

#include "core/base/address.h"
#include "core/base/file_descriptor.h"

namespace holdfast {

/// Listening sockets, closed on exec. A supervisor hands them to each incarnation of its child, so
/// the address outlives a restart and connections wait meanwhile. Nobody may shut them down.
struct Listener {
  FileDescriptor tcp;
  /// An abstract Unix socket, named by `address.local`; or none.
  FileDescriptor local;
  Address address;
};

enum class Reach : std::uint8_t {
  /// The loopback address that the wanted host spells, or else 127.0.0.1.
  loopback,
  /// Every interface, in IPv4 and, where the host has it, IPv6.
  everywhere,
};

/// Port 0 means any. The listener's address has the wanted host (127.0.0.1 for an empty one on
/// loopback) and the real port. Throws InputError, naming the address, if it cannot be had.
Listener listen_on(const Address& wanted, Reach reach, bool with_local);

/// A TCP socket that is bound to `wanted` alone and does not listen yet. A name is looked up, and
/// port 0 means any. Throws InputError, which begins with `failure`.
FileDescriptor bind_socket(const Address& wanted, std::string_view failure);

/// Whether `host` is "localhost" or a numeric loopback address. Resolves nothing.
bool is_loopback(std::string_view host);

}  // namespace holdfast
