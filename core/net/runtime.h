#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <span>
#include <string_view>

#include "core/base/address.h"
#include "core/base/buffer.h"
#include "core/base/clock.h"

// The line between decisions and I/O. A role is a Node: a state machine that is handed events and
// asks its Runtime for actions. Asio drives it in production, and tests/sim drives the same code.

namespace holdfast {

/// One connection. Ids are never used twice.
enum class LinkId : std::uint64_t { none = 0 };

/// How often a node's `on_tick` is called.
inline constexpr Duration kTick = std::chrono::milliseconds(50);

/// Every call comes on the runtime's one thread, and never from inside a call to the runtime.
class Node {
 public:
  virtual ~Node() = default;

  /// A link's frames arrive whole and in order, and only from a peer that has proved the job's key.
  /// The first frame is how a node learns of a link that it did not dial. `message` lasts for the
  /// call; `payload` may be kept.
  virtual void on_frame(LinkId link, std::span<const std::byte> message, Payload payload) = 0;
  /// The link broke, or a dial failed. Frames sent on it may or may not have arrived.
  virtual void on_close(LinkId link, std::string_view why) = 0;
  /// The peer that `link` dialled failed to prove the key. `on_close` comes next.
  virtual void on_wrong_key(LinkId /*link*/) {}
  /// The peer that `link` dialled is another build of Holdfast. `on_close` comes next, and names
  /// it.
  virtual void on_other_build(LinkId /*link*/) {}
  /// Called once at the start, and then every kTick.
  virtual void on_tick() = 0;
};

/// The threads beside a node's own. Each runs its tasks in turn.
enum class Background : std::uint8_t { compute, bulk_io, small_io, exchange };
inline constexpr std::size_t kBackgroundThreads = 4;

/// A node's actions. None blocks or fails: outcomes come back as events. For the node's thread
/// only.
class Runtime {
 public:
  using Work = std::function<void()>;
  /// Gets what the work threw, or null.
  using Done = std::function<void(const std::exception_ptr&)>;

  virtual ~Runtime() = default;

  /// Awake time: it stands still while the process is suspended, so no deadline counts that.
  virtual Instant now() const = 0;

  /// Makes one attempt, with a deadline. Frames may be sent at once.
  virtual LinkId dial(const Address& address) = 0;

  /// Copies `message`, and holds `payload` until it has left. Within a host a shared payload is not
  /// copied: the peer reads the sender's memory, so it is for the roles' protocol to say when that
  /// may be written again. Does nothing on a closed link; a link whose queue overflows is closed.
  virtual void send(LinkId link, std::span<const std::byte> message, const Payload& payload) = 0;

  /// Frames leave when the event that sent them is over. This lets them leave now, before long work
  /// in the same event.
  virtual void flush() {}
  /// No event follows for this link. Frames already sent on it get a short time to leave.
  virtual void close(LinkId link) = 0;

  /// Runs `work` on another thread, then `done` on the node's, where both are also destroyed.
  /// Callers bound the queue: each has a fixed number of tasks under way.
  virtual void run(Background thread, Work work, Done done) = 0;

  /// Ends the node, once what it has sent has had a short time to leave. No event follows.
  virtual void exit(int status) = 0;
};

}  // namespace holdfast
