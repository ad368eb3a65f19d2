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

/// Whether `host` is "localhost" or a numeric loopback address. Resolves nothing.
bool is_loopback(std::string_view host);

/// Whether an HTTP request's Host field, such as "[::1]:8000", names anything but loopback. A
/// server on loopback refuses those: a web page can reach it by pointing a name of its own there.
bool is_foreign_host(std::string_view field);

}  // namespace holdfast
