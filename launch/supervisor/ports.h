#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/base/ids.h"
#include "core/net/listener.h"
#include "report/page_port.h"

namespace holdfast {

/// A supervisor's listening sockets. The master's and the page's are opened when they are first
/// needed, since most supervisors never lead. For one thread; opening throws InputError.
class Ports {
 public:
  /// `page` is nothing if there is to be none.
  Ports(Address master, std::optional<Address> page, bool shares_memory)
      : wanted_master_(std::move(master)),
        wanted_page_(std::move(page)),
        shares_memory_(shares_memory) {}

  /// Does nothing but return the address if the replica has a listener.
  const Address& open(ReplicaName name, const Address& wanted);
  const Address& open_master() { return open({.role = Role::master}, wanted_master_); }
  /// True if this call has opened it.
  bool open_page();

  /// Null if the replica has none.
  const Listener* find(ReplicaName name) const;
  const std::optional<PagePort>& page() const { return page_; }

 private:
  Address wanted_master_;
  std::optional<Address> wanted_page_;
  bool shares_memory_;
  std::map<ReplicaName, Listener> listeners_;
  std::optional<PagePort> page_;
};

}  // namespace holdfast
