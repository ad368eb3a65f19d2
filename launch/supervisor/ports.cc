#include "launch/supervisor/ports.h"

#include <utility>

namespace holdfast {

const Address& Ports::open(ReplicaName name, const Address& wanted) {
  if (!listeners_.contains(name)) {
    const Reach reach = is_loopback(wanted.host) ? Reach::loopback : Reach::everywhere;
    listeners_.emplace(name, listen_on(wanted, reach, shares_memory_));
  }
  return listeners_.at(name).address;
}

bool Ports::open_page() {
  const std::optional<Address> wanted = std::exchange(wanted_page_, std::nullopt);
  if (wanted) page_ = PagePort::bind(*wanted);
  return wanted.has_value();
}

const Listener* Ports::find(ReplicaName name) const {
  const auto found = listeners_.find(name);
  return found == listeners_.end() ? nullptr : &found->second;
}

}  // namespace holdfast
