#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "core/protocol/actor.h"
#include "core/protocol/peer.h"
#include "core/storage/lease.h"

namespace holdfast {

/// Where to call the master that `lease` names. `chief` is the launcher's address for the chief, if
/// it gave one: it knows best how this host reaches that.
Address master_address(const Lease& lease, const std::optional<Address>& chief);

/// A process's link to the master of the newest term. While that is silent, it reads the lease in
/// the background, to find a successor. Training waits for neither.
class MasterLink {
 public:
  /// Gets each lease that is read, and the time at which the read began.
  using OnLease = std::function<void(const Lease& lease, Instant asked)>;

  /// A master that has been silent for this long may be gone.
  static constexpr Duration kOutOfTouch = 3 * kHeartbeat;

  explicit MasterLink(Context& context, OnLease on_lease = {});

  /// Whether `message` is from the master, in which case that has been heard. A heartbeat or a plan
  /// of an older term is not, and closes its link.
  bool received(LinkId link, Message message);
  /// Whether `link` was the master's.
  bool closed(LinkId link, std::string_view why);
  /// Keeps the link up. True if the owner should now `report`.
  bool report_is_due();

  template <class Report>
  void report(const Report& report) {
    last_report_ = context_.now();
    context_.send(peer_->link(), report);
  }

  /// Moves to the master that `lease` names, if that is of a later term.
  void follow(const Lease& lease);

  const Peer& peer() const { return *peer_; }
  Term term() const { return term_; }
  /// The time since the master was last heard or this link was made.
  Duration silent_for() const { return context_.now() - last_heard_; }
  /// How long to leave between two looks into the model directory, which grows with the silence.
  Duration time_between_looks() const;

 private:
  void look_for_successor();

  Context& context_;
  OnLease on_lease_;
  std::optional<Peer> peer_;
  Term term_;
  bool is_looking_ = false;
  Instant next_look_;
  Instant last_heard_;
  Instant last_dialled_;
  Instant last_report_;
};

}  // namespace holdfast
