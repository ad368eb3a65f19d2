#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/net/runtime.h"
#include "tests/sim/world.h"

namespace holdfast::sim {

class Process;

/// Links as EventLoop gives them: ordered, and broken only as a whole. Between hosts a payload is
/// copied when it leaves. Within a host the receiver maps the sender's memory, so a buffer that is
/// written too early shows up as wrong bytes.
class Network {
 public:
  using Spy = std::function<void(Process& sender, LinkId link, std::span<const std::byte> message)>;
  /// Sees each message as it is about to arrive. If it answers false, the message waits, and so
  /// does all that follows it on its link; it is asked again from time to time.
  using Gate = std::function<bool(LinkId link, Incarnation from, Incarnation to,
                                  std::span<const std::byte> message)>;

  /// A dial, or a link that is cut, fails after `timeout`.
  Network(World& world, Duration latency, Duration timeout);
  /// A network that loses no packet and is never cut, and so need not look at its idle links.
  Network(World& world, Duration latency) : world_(world), latency_(latency) {}

  /// A port stays open while its supervisor lives. Dials wait while it has no `acceptor`.
  void open_port(const Address& address, const std::shared_ptr<Process>& acceptor);
  void close_port(const Address& address);

  LinkId dial(Process& dialler, const Address& address);
  void send(LinkId link, std::span<const std::byte> message, const Payload& payload);
  void close(LinkId link);
  /// Closes a dead process's links. Of what it had sent last, some may never have left.
  void abandon(const Process& process);

  /// Holds back frames from one host to another. Links that wait too long break, if `breaks`.
  void cut(const std::string& from, const std::string& to, bool breaks);
  void mend(const std::string& from, const std::string& to);
  /// Resets a link, if it is still there, and loses what it carried.
  void break_link(LinkId link);
  void break_any();

  /// The process at the other end of a link; none until it has accepted.
  Incarnation peer_of(LinkId link) const { return ends_.at(ends_.at(link).peer).owner; }

  /// Sees each message as it is sent.
  Spy spy;
  Gate gate;

 private:
  struct Frame {
    Instant due;
    /// Nothing for the end of the stream.
    std::optional<std::vector<std::byte>> message;
    Payload payload;
  };

  /// A sender's shared buffer, and the receiver's mapping of it.
  struct Mapping {
    std::weak_ptr<const Buffer> source;
    std::shared_ptr<const Buffer> mapped;
  };

  /// One end of a connection, with the frames that it has sent.
  struct End {
    std::string host;
    std::weak_ptr<Process> process;
    /// Outlasts the process, as its frames may.
    Incarnation owner = Incarnation::none;
    LinkId peer = LinkId::none;
    bool is_open = true;
    std::deque<Frame> sent;
    std::vector<Mapping> mappings;
    /// For an end that nobody has accepted yet.
    std::optional<std::string> awaits_port;
    Instant stuck_since;
  };

  /// Oldest first, so that a seed replays with any hash table.
  std::vector<LinkId> links() const;
  /// The links of one host, oldest first.
  const std::vector<LinkId>& links_at(const std::string& host);
  void enqueue(LinkId link, Frame frame);
  void pump(LinkId link);
  bool accept(LinkId link);
  void deliver(LinkId link, Frame frame);
  void hang_up(LinkId link, const std::string& why);
  void reset(LinkId link, const std::string& why);
  void sweep();
  static Payload map(End& sender, const Payload& payload);

  World& world_;
  Duration latency_;
  Duration timeout_{};
  double lost_packet_chance_ = 0;
  std::uint64_t last_link_ = 0;
  std::unordered_map<LinkId, End> ends_;
  /// By host, oldest first. Some may have gone.
  std::map<std::string, std::vector<LinkId>> ends_at_;
  std::map<std::string, std::weak_ptr<Process>> ports_;
  /// By sending and receiving host: whether the cut breaks links.
  std::map<std::pair<std::string, std::string>, bool> cuts_;
};

}  // namespace holdfast::sim
