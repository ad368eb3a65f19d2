#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/address.h"
#include "core/base/file_descriptor.h"

namespace holdfast {

/// Followed by the address.
inline constexpr std::string_view kCannotServePage = "--listen: cannot serve the page at";

/// Reads the value of --listen: "[HOST:]PORT", or "none" for nothing. Throws InputError.
std::optional<Address> parse_listen(std::string_view text);

/// The page's port, bound and not listening. While a supervisor holds one, the system gives the
/// port to nobody who asks for any, and each of its masters can bind another and listen on that.
struct PagePort {
  /// Port 0 means any. A name is looked up. Throws InputError, naming the address.
  static PagePort bind(const Address& wanted);

  /// For a browser. `own_host` stands in for an address that means every interface.
  std::string url(const std::string& own_host) const;

  FileDescriptor socket;
  /// Numeric.
  Address address;
};

}  // namespace holdfast
