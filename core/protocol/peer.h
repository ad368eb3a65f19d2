#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/net/runtime.h"

namespace holdfast {

/// A link that is dialled again when it breaks, less and less often while nobody answers. Its owner
/// passes on the link's events, and says what must be said on each new link.
class Peer {
 public:
  Peer(Runtime& runtime, Address address) : runtime_(runtime), address_(std::move(address)) {}
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer() { hang_up(); }

  /// Dials if there is no link and it is time. True if it did.
  bool redial();
  /// A frame arrived.
  void heard();
  /// The link closed, or is to be given up.
  void lost(std::string_view why);

  const Address& address() const { return address_; }
  /// LinkId::none between a loss and the next dial.
  LinkId link() const { return link_; }
  /// For how long every attempt has ended without a frame from the peer.
  Duration failing_for() const;
  const std::string& last_failure() const { return last_failure_; }

 private:
  void hang_up();

  Runtime& runtime_;
  Address address_;
  LinkId link_ = LinkId::none;
  Instant next_dial_;
  Duration backoff_{};
  std::optional<Instant> first_failed_;
  Instant last_failed_;
  std::string last_failure_;
};

}  // namespace holdfast
