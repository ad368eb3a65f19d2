#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "allreduce/piecewise_exchange.h"
#include "allreduce/rounds.h"
#include "collectives/forwarding_group.h"

namespace holdfast {

/// Carries one worker's rounds over a communicator, on its behalf. It runs in the supervisor,
/// because Open MPI fails the job if a process that holds a rank dies, and supervisors do not. The
/// two share their buffers. If a round fails, the worker's link is closed.
class RoundRelay final : public Node {
 public:
  /// Gets the members' indices among the workers, by rank. It may throw Error.
  using Connect =
      std::function<std::unique_ptr<ForwardingGroup>(Roster, std::span<const std::uint32_t>)>;

  /// `patience` is the longest wait for the other members.
  RoundRelay(Runtime& runtime, Connect connect, Duration patience, Log log);

  void on_frame(LinkId link, std::span<const std::byte> bytes, Payload payload) override;
  void on_close(LinkId /*link*/, std::string_view /*why*/) override {}
  void on_tick() override;

  /// Has it give up its round, and exit. For any thread.
  void stop() { is_stopped_ = true; }

 private:
  /// False if the view is over.
  bool enter(LinkId link, View view);
  void start();
  void carry();
  void deliver();
  void deliver(const Payload& incoming);
  void fail(const std::string& why);

  Runtime& runtime_;
  Connect connect_;
  Duration patience_;
  Log log_;
  std::atomic<bool> is_stopped_ = false;
  Codec codec_;

  LinkId link_ = LinkId::none;
  View view_ = View::none;
  std::vector<Consignment> queued_;
  /// Set once `queued_` is a whole round.
  std::optional<RelayRound> due_;
  bool is_carrying_ = false;
  std::unique_ptr<ForwardingGroup> group_;
  View group_view_ = View::none;

  // The background's, while it is carrying.
  Instant deadline_;
  std::vector<Consignment> outgoing_;
  Codec packer_;
  PiecewiseExchange exchange_;
  /// The members' runs. The worker has read them by the time it sends another round.
  std::vector<Payload> incoming_;
};

}  // namespace holdfast
