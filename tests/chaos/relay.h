#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <optional>
#include <thread>

#include "core/base/ids.h"
#include "core/net/listener.h"

namespace holdfast {

/// Stands between one worker and a server on unencrypted TCP, and reads along. It listens at the
/// server's port on another loopback address.
class Relay {
 public:
  static constexpr std::string_view kHost = "127.0.0.2";

  explicit Relay(std::uint16_t port);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  Relay(Relay&&) = delete;
  Relay& operator=(Relay&&) = delete;
  ~Relay();

  /// The next push, and whatever follows it on its connection, never reaches the server.
  void withhold_next_push() { must_withhold_ = true; }
  /// The version that the withheld push was computed from; 0 until there is one.
  Step withheld_version() const { return withheld_version_; }
  /// The newest version that the server has given the worker.
  Step served_version() const { return served_version_; }

 private:
  struct Connection {
    FileDescriptor worker;
    FileDescriptor server;
    std::jthread up;
    std::jthread down;
  };

  void accept_connections();
  void forward(int from, int to);

  Listener listener_;
  std::atomic<bool> must_withhold_ = false;
  std::atomic<Step> withheld_version_ = 0;
  std::atomic<Step> served_version_ = 0;
  std::list<Connection> connections_;
  std::thread acceptor_;
};

}  // namespace holdfast
