#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/actor.h"
#include "protocol/peer.h"

namespace holdfast {

struct Consignment {
  Share share;
  Payload payload;
};

/// One member's side of a group's rounds. In a round every member sends shares to every member,
/// and begins the next only when it has everyone's. They travel on the worker's own links, which
/// are dialled again if they break, or else through its relay. For the node's thread.
///
/// Within a host a payload is read in place. So what came in a round must be used before the next
/// is begun, and what was sent may be overwritten once the next is over.
class Rounds {
 public:
  Rounds(Context& context, const std::optional<Address>& relay);

  /// Gives up the rounds of earlier views. This worker need not be a member.
  void enter(const Placement& placement);

  std::size_t members() const { return group_.members.size(); }
  std::size_t rank() const { return rank_; }

  /// Adds a share to the next round. The reference lasts until the next call.
  Share& add(std::size_t to, Payload payload = {});
  void begin();
  /// Whether everyone's shares of the round that was begun last have come.
  bool is_over();
  /// For a round that is over, in the order in which they were added.
  std::span<const Consignment> from(std::size_t member) const;

  void received(LinkId link, Message message, Payload payload);
  void closed(LinkId link, std::string_view why);
  void on_tick();
  void describe(GroupReport& report) const;

 private:
  /// By member.
  using Outbox = std::vector<std::vector<Consignment>>;
  using Inbox = std::map<std::size_t, std::vector<Consignment>>;
  using RoundId = std::pair<View, std::uint64_t>;

  void keep(const Share& share, Payload payload);
  void send(LinkId link, const Outbox& outbox, std::size_t to);
  void send_to_relay();

  Context& context_;
  std::optional<Peer> relay_;
  View view_ = View::none;
  WorkerGroup group_;
  std::size_t rank_ = 0;
  /// By rank, for sending. There are none for this worker, or if the group is relayed.
  std::map<std::size_t, Peer> peers_;
  bool relay_has_failed_ = false;

  std::uint64_t begun_ = 0;
  Outbox next_;
  Outbox current_;
  /// Kept for a member that may lack it, until `current_` is over.
  Outbox previous_;
  /// Nobody can be more than one round ahead, or past the first round of a later view.
  std::map<RoundId, Inbox> inboxes_;
};

}  // namespace holdfast
