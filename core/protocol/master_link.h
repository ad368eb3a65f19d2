#pragma once

#include <optional>
#include <string_view>

#include "core/protocol/actor.h"
#include "core/protocol/peer.h"

namespace holdfast {

/// A process's link to whichever master is alive. Training does not wait for it.
class MasterLink {
 public:
  explicit MasterLink(Context& context);

  /// Whether `link` is the master's, in which case the master has been heard.
  bool received(LinkId link);
  /// Whether `link` was the master's.
  bool closed(LinkId link, std::string_view why);
  /// Keeps the link up. True if the owner should now `report`.
  bool report_is_due();

  template <class Report>
  void report(const Report& report) {
    last_report_ = context_.now();
    context_.send(peer_->link(), report);
  }

  /// For a master that has come back somewhere else.
  void move_to(const Address& address);

  const Peer& peer() const { return *peer_; }
  /// The time since the master was last heard or this link was made.
  Duration silent_for() const { return context_.now() - last_heard_; }

 private:
  Context& context_;
  std::optional<Peer> peer_;
  Instant last_heard_;
  Instant last_dialled_;
  Instant last_report_;
};

}  // namespace holdfast
