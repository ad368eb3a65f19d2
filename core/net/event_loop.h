#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/net/doorbell.h"
#include "core/net/listener.h"
#include "core/net/net_options.h"
#include "core/net/runtime.h"

namespace holdfast {

/// The Runtime of real sockets, threads and time; frame.h describes its wire. All calls
/// belong to one thread, and may come before `run_until_exit`.
class EventLoop final : public Runtime {
 public:
  explicit EventLoop(NetOptions options);
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  EventLoop(EventLoop&&) = delete;
  EventLoop& operator=(EventLoop&&) = delete;
  /// Waits for the background tasks that have begun, and drops the others.
  ~EventLoop() override;

  void accept_from(Listener listener);

  /// Catches and unblocks `signal`. `handler` runs as an event, on the loop's thread; signals that
  /// come close together may be merged.
  void on_signal(int signal, std::function<void()> handler);

  /// Lets another thread reach the node: `handler` runs as an event after `doorbell`, which must
  /// outlive the loop, has been rung. Rings that come close together may be merged. Call it at most
  /// once.
  void on_ring(const Doorbell& doorbell, std::function<void()> handler);

  /// Drives `node`, once, and returns the status given to `exit`. What the node throws propagates.
  int run_until_exit(Node& node);

  Instant now() const override;
  LinkId dial(const Address& address) override;
  void send(LinkId link, std::span<const std::byte> message, const Payload& payload) override;
  void flush() override;
  void close(LinkId link) override;
  void run(Background thread, Work work, Done done) override;
  void exit(int status) override;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace holdfast
