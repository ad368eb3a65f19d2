#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "core/base/address.h"
#include "core/base/clock.h"
#include "core/base/file_descriptor.h"
#include "core/net/reactor.h"
#include "core/net/resolver.h"

namespace holdfast {

/// A socket connected to `address.local`; none if nothing listens there on this host.
FileDescriptor connect_locally(const Address& address);

/// Connects by TCP to the first of a host's addresses that answers. Each gets an equal share of the
/// time that is left, so a silent one does not hide the next.
class Connector {
 public:
  /// Calls `on_ready` when an attempt may have ended. The owner must call `advance` then,
  /// when the resolver rings, and as time passes.
  Connector(Reactor& reactor, Resolver::Answer answer, Instant deadline,
            Reactor::Callback on_ready);

  /// The connected socket, once; none until then. Throws Error when nothing is left to try.
  FileDescriptor advance(Instant now);

 private:
  /// 0 once connected, EINPROGRESS, or why the attempt failed.
  int start(const Endpoint& endpoint);
  int outcome(Instant now) const;

  Reactor& reactor_;
  Resolver::Answer answer_;
  Instant deadline_;
  Reactor::Callback on_ready_;

  std::size_t tried_ = 0;
  std::string failures_;
  Instant attempt_deadline_;
  FileDescriptor socket_;
  std::optional<Watch> watch_;
};

}  // namespace holdfast
