#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "core/net/event_loop.h"
#include "core/net/socket.h"

namespace holdfast {

enum class LinkKind : std::uint8_t { local, tcp, tls };

NetOptions test_options(LinkKind kind = LinkKind::tcp);
Listener test_listener(LinkKind kind = LinkKind::tcp);

/// `count` floats that differ from their neighbours and, by `seed`, from other buffers.
std::shared_ptr<Buffer> patterned(std::size_t count, Memory memory, std::size_t seed = 0);

/// A node and its loop, scripted by a test. An event with no handler fails the test, and so does a
/// loop that never exits.
class TestNode final : public Node {
 public:
  explicit TestNode(NetOptions options) : loop(std::move(options)) {}

  /// Returns where the node can be dialled.
  Address listen(LinkKind kind = LinkKind::tcp);
  void send(LinkId link, std::string_view text, const Payload& payload = {});
  int run() { return loop.run_until_exit(*this); }

  void on_frame(LinkId link, std::span<const std::byte> message, Payload payload) override;
  void on_close(LinkId link, std::string_view why) override;
  void on_wrong_key(LinkId link) override { wrong_keys.push_back(link); }
  void on_other_build(LinkId link) override { other_builds.push_back(link); }
  void on_tick() override;

  EventLoop loop;
  std::function<void(LinkId, std::string_view, const Payload&)> frame;
  std::function<void(LinkId, std::string_view)> closed;
  std::function<void()> tick;
  std::vector<LinkId> wrong_keys;
  std::vector<LinkId> other_builds;

 private:
  Instant start_ = loop.now();
};

/// Sends every frame back, from a thread of its own.
class EchoServer {
 public:
  explicit EchoServer(NetOptions options, LinkKind kind = LinkKind::tcp);
  EchoServer(const EchoServer&) = delete;
  EchoServer& operator=(const EchoServer&) = delete;
  EchoServer(EchoServer&&) = delete;
  EchoServer& operator=(EchoServer&&) = delete;
  ~EchoServer() { stop(); }

  const Address& address() const { return address_; }

  struct Record {
    /// How many frames and closes reached the node.
    int events = 0;
    std::vector<std::string> log;
  };
  const Record& stop();

 private:
  NetOptions with_log(NetOptions options);

  Record record_;
  TestNode node_;
  Address address_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

/// Dials, sends `text`, and returns the answer or else why the link closed.
std::string ask(const Address& address, NetOptions options, std::string_view text = "hello");

/// Blocks until `file` is readable. Throws if it never is.
void wait_readable(const FileDescriptor& file);

/// A blocking connection, for sending what a loop never would.
class RawPeer {
 public:
  explicit RawPeer(const Address& address);

  void prove_key();
  template <typename Bytes>
  void write(const Bytes& value) {
    socket_.write(std::as_bytes(std::span(&value, 1)));
  }
  /// All that arrives until the other end closes.
  std::string read_to_end();
  Socket& socket() { return socket_; }

 private:
  Socket socket_;
};

}  // namespace holdfast
