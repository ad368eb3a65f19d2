#include "tests/support/tf_cluster.h"

#include <fmt/format.h>

#include "core/base/error.h"
#include "core/net/socket.h"

namespace holdfast {

// Sockets that allow reuse may share a port as long as only one listens.
ReservedPort::ReservedPort() {
  const Endpoint any = Endpoint::numeric("127.0.0.1", 0).value();
  socket_ = open_socket(any);
  set_option(socket_, SOL_SOCKET, SO_REUSEADDR, 1);
  if (::bind(socket_.get(), any.data(), any.size()) != 0) throw Error(with_errno("bind"));
}

std::uint16_t ReservedPort::number() const {
  return Endpoint::near_end(socket_.get()).value().port();
}

std::string ReservedPort::address() const { return fmt::format("127.0.0.1:{}", number()); }

TfCluster::TfCluster(const std::map<std::string, int>& counts, std::string host)
    : host_(std::move(host)) {
  for (const auto& [type, count] : counts) ports_[type].resize(count);
}

std::string TfCluster::task(const std::string& type, int index, const std::string& more) const {
  std::vector<std::string> groups;
  for (const auto& [name, ports] : ports_) {
    std::vector<std::string> addresses;
    for (const ReservedPort& port : ports) {
      addresses.push_back(fmt::format(R"("{}:{}")", host_, port.number()));
    }
    groups.push_back(fmt::format(R"("{}":[{}])", name, fmt::join(addresses, ",")));
  }
  return fmt::format(R"(TF_CONFIG='{{"cluster":{{{}}},"task":{{"type":"{}","index":{}}}{}}}' )",
                     fmt::join(groups, ","), type, index, more);
}

std::uint16_t TfCluster::port(const std::string& type, int index) const {
  return ports_.at(type).at(index).number();
}

}  // namespace holdfast
