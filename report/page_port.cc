#include "report/page_port.h"

#include <fmt/core.h>

#include <charconv>

#include "core/base/error.h"
#include "core/net/endpoint.h"
#include "core/net/listener.h"

namespace holdfast {

std::optional<Address> parse_listen(std::string_view text) {
  if (text == "none") return std::nullopt;
  const std::size_t colon = text.rfind(':');
  const std::string_view port = text.substr(colon + 1);
  std::string_view host = colon == std::string_view::npos ? "127.0.0.1" : text.substr(0, colon);
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  if (is_bracketed) host = host.substr(1, host.size() - 2);

  Address address{.host = std::string(host)};
  const auto [end, error] = std::from_chars(port.data(), port.data() + port.size(), address.port);
  if (error != std::errc() || end != port.data() + port.size() || host.empty() ||
      (!is_bracketed && host.find(':') != std::string_view::npos)) {
    throw InputError(fmt::format(
        "--listen {}: expected a port up to 65535, HOST:PORT, [IPv6]:PORT or none", text));
  }
  return address;
}

PagePort PagePort::bind(const Address& wanted) {
  FileDescriptor socket =
      bind_socket(wanted, fmt::format("{} {}", kCannotServePage, to_string(wanted)));
  const Endpoint bound = Endpoint::near_end(socket.get()).value();
  return {.socket = std::move(socket), .address = {.host = bound.host(), .port = bound.port()}};
}

std::string PagePort::url(const std::string& own_host) const {
  const bool is_everywhere = address.host == "0.0.0.0" || address.host == "::";
  const Address shown{.host = is_everywhere ? own_host : address.host, .port = address.port};
  return fmt::format("http://{}/", to_string(shown));
}

}  // namespace holdfast
