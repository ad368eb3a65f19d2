#pragma once

#include <map>
#include <optional>
#include <utility>

#include "collectives/exchange.h"
#include "core/base/log.h"
#include "core/protocol/peer.h"

namespace holdfast {

/// Exchanges blocks in the host's memory. Each travels on the worker's own link to its receiver,
/// which is dialled again if it breaks, or else through the supervisor's MpiRelay. Within a host a
/// link shares the sender's memory.
class HostExchange final : public Exchange {
 public:
  struct Options {
    /// Where the supervisor listens, if it holds an MPI rank.
    std::optional<Address> relay;
    /// A member whose links keep breaking for this long is reported as unreachable.
    Duration timeout{};
    Log log;
  };

  /// `runtime` must outlive it.
  HostExchange(Runtime& runtime, Options options);

  void join(Roster roster) override;
  const Roster& roster() const override { return roster_; }
  void begin(Round round, Instant deadline) override;
  RoundState poll() override;
  std::span<const ExchangeBlock> from(std::size_t member) const override;
  void abort(std::string why) override { fail({.why = std::move(why)}); }
  const ExchangeFailure& failure() const override { return failure_.value(); }

  void received(LinkId link, Message message, Payload payload) override;
  void closed(LinkId link, std::string_view why) override;
  void on_tick() override;
  void describe(GroupReport& report) const override;

 private:
  using RoundId = std::pair<ExchangeId, std::uint64_t>;
  struct Arrivals {
    std::vector<ExchangeBlock> blocks;
    std::uint32_t count = 0;
  };
  /// By sender. Ranks would not do, since blocks may come before their roster.
  using Inbox = std::map<Incarnation, Arrivals>;

  bool is_relayed(std::size_t member) const;
  bool has_arrived(std::size_t member) const;
  void send(const Round& round, std::uint64_t number, std::size_t to);
  template <class Body>
  void send(LinkId link, const Body& body, const Payload& payload = {});
  void keep(const BlockMessage& block, Payload payload);
  void fail(ExchangeFailure failure);
  void fail_if_relay_is_needed(std::string_view why);
  std::string name_of(std::size_t member) const;

  Runtime& runtime_;
  Options options_;
  Codec codec_;
  std::optional<Peer> relay_;
  /// The relay has answered on its present link, so it will pass on what comes for this worker.
  bool is_relay_linked_ = false;
  /// Since when the relay has owed an answer. MPI can block the relay's thread for ever.
  std::optional<Instant> relay_asked_at_;

  Roster roster_;
  /// By rank, for sending. There are none for this worker, or for those that MPI reaches.
  std::map<std::size_t, Peer> peers_;
  std::optional<ExchangeFailure> failure_;

  std::uint64_t begun_ = 0;
  bool is_over_ = true;
  Instant deadline_;
  Round current_;
  /// Kept for a member that may lack it, until `current_` is over.
  Round previous_;
  /// Nobody can be more than one round ahead, or past the first round of a later roster.
  std::map<RoundId, Inbox> inboxes_;
};

}  // namespace holdfast
