#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <future>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/net/frame.h"
#include "core/net/handshake.h"
#include "core/net/rate_limited_log.h"
#include "tests/net/harness.h"

namespace holdfast::stranger_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Encryption = NetOptions::Encryption;

void expect_dropped(EchoServer& server, const std::string& why) {
  const EchoServer::Record& record = server.stop();
  EXPECT_EQ(record.events, 0);
  EXPECT_THAT(record.log, ElementsAre(HasSubstr(why)));
}

TEST(Stranger, AnotherJobsKeyIsRefusedOnEveryKindOfLink) {
  for (const LinkKind kind : {LinkKind::local, LinkKind::tcp, LinkKind::tls}) {
    EchoServer server(test_options(kind), kind);
    NetOptions other = test_options(kind);
    other.key = JobKey::derive("secret", "another job");
    EXPECT_EQ(ask(server.address(), other), "cannot connect to " + to_string(server.address()) +
                                                ": the peer has another job's key");
    expect_dropped(server, "another job's key");
  }
}

TEST(Stranger, ADiallerHearsOfAWrongKeyBeforeTheCloseAndOfNoOtherFailure) {
  const EchoServer server(test_options());
  NetOptions other = test_options();
  other.key = JobKey::derive("secret", "another job");
  TestNode node(other);
  const LinkId refused = node.loop.dial(server.address());
  node.closed = [&](LinkId link, std::string_view /*why*/) {
    EXPECT_THAT(node.wrong_keys, ElementsAre(refused));
    if (link != refused) return node.loop.exit(0);
    const Listener closing = test_listener();
    node.loop.dial(closing.address);
  };
  EXPECT_EQ(node.run(), 0);
}

TEST(Stranger, TwoBuildsRefuseEachOtherByName) {
  for (const LinkKind kind : {LinkKind::local, LinkKind::tcp, LinkKind::tls}) {
    NetOptions options = test_options(kind);
    options.build = "1.0+old";
    EchoServer server(options, kind);
    options.build = std::string(32, 'n');
    TestNode node(options);
    const LinkId refused = node.loop.dial(server.address());
    node.send(refused, "hello");
    node.closed = [&](LinkId /*link*/, std::string_view why) {
      EXPECT_THAT(
          std::string(why),
          HasSubstr("runs build 1.0+old of Holdfast, and this process build " + options.build));
      EXPECT_THAT(node.other_builds, ElementsAre(refused));
      EXPECT_THAT(node.wrong_keys, ElementsAre());
      node.loop.exit(0);
    };
    node.run();
    expect_dropped(server, options.build + " of Holdfast, and this process build 1.0+old");
  }
}

TEST(Stranger, GarbageGetsNoAnswer) {
  EchoServer server(test_options());
  RawPeer peer(server.address());
  peer.write("GET /");
  EXPECT_EQ(peer.read_to_end(), "");
  expect_dropped(server, "not a Holdfast process");
}

TEST(Stranger, AnotherVersionIsToldOurs) {
  EchoServer server(test_options());
  RawPeer peer(server.address());
  peer.write(HandshakeHello{.version = 99});
  EXPECT_EQ(peer.read_to_end().size(), sizeof(HandshakeHello));
  expect_dropped(server, "version 99");
}

TEST(Stranger, ADiallerNamesTheVersionThatItMeets) {
  const Listener listener = test_listener();
  auto outcome =
      std::async(std::launch::async, [&] { return ask(listener.address, test_options()); });
  wait_readable(listener.tcp);
  Socket socket(FileDescriptor(::accept(listener.tcp.get(), nullptr, nullptr)),
                test_options().timeout);
  const HandshakeHello hello{.version = 99, .side = Side::acceptor};
  socket.write(std::as_bytes(std::span(&hello, 1)));
  EXPECT_THAT(outcome.get(), HasSubstr("version 99"));
}

TEST(Stranger, ASilentConnectionIsDroppedAtTheDeadline) {
  NetOptions options = test_options();
  options.timeout = std::chrono::milliseconds(100);
  EchoServer server(options);
  EXPECT_EQ(RawPeer(server.address()).read_to_end(), "");
  expect_dropped(server, "did not finish the handshake");
}

TEST(Stranger, ManyIdleConnectionsNeitherLockPeersOutNorFillTheLog) {
  for (const bool says_hello : {false, true}) {
    EchoServer server(test_options());
    std::list<RawPeer> crowd;
    for (int count = 0; count < 300; ++count) {
      crowd.emplace_back(server.address());
      if (says_hello) crowd.back().write(HandshakeHello{});
    }
    EXPECT_EQ(ask(server.address(), test_options()), "hello");
    EXPECT_LE(crowd.front().read_to_end().size(), sizeof(HandshakeHello));
    EXPECT_EQ(server.stop().log.size(), RateLimitedLog::kLinesPerPeriod);
  }
}

TEST(Stranger, AcceptingGoesOnAfterDescriptorsRanOut) {
  rlimit usual{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &usual), 0);
  std::string logged;
  NetOptions options = test_options();
  options.log = [&](std::string_view line) {
    ::setrlimit(RLIMIT_NOFILE, &usual);
    logged = line;
  };
  TestNode node(options);
  const Address address = node.listen(LinkKind::local);

  // UBSan needs descriptors to check a type that it has not met, so all is done once with plenty.
  errno = EMFILE;
  const std::string usual_line = with_errno("cannot accept a connection");
  std::string expected;
  node.send(node.loop.dial(address), "plenty");
  node.frame = [&](LinkId, std::string_view text, const Payload&) {
    if (text == "scarce") return node.loop.exit(0);
    node.send(node.loop.dial(address), "scarce");
    rlimit none_left = usual;
    none_left.rlim_cur = FileDescriptor(::dup(STDERR_FILENO)).get();
    expected =
        usual_line.substr(0, usual_line.rfind(' ') + 1) + std::to_string(none_left.rlim_cur) + ")";
    EXPECT_EQ(::setrlimit(RLIMIT_NOFILE, &none_left), 0);
  };
  node.run();
  EXPECT_EQ(logged, expected);
}

TEST(BadFrame, EndsTheLinkUnseen) {
  const std::shared_ptr<Buffer> buffer = patterned(100, Memory::shared);
  struct Case {
    FrameHeader header;
    std::optional<int> descriptor;
    std::string why;
  };
  const int shared = buffer->file().get();
  const std::vector<Case> cases{
      {{.kind = FrameKind{9}}, {}, "unknown kind"},
      {{.message_bytes = kMaxMessageBytes + 1}, {}, "message of 4194305 bytes"},
      {{.count = test_options().max_payload_floats + 1}, {}, "payload of 8388609 floats"},
      {{.kind = FrameKind::shared, .buffer = 5, .count = 1}, {}, "has not shared"},
      {{.kind = FrameKind::share, .count = 1}, {}, "not sealed shared memory"},
      {{.kind = FrameKind::share, .count = 1}, STDERR_FILENO, "not sealed shared memory"},
      {{.kind = FrameKind::share, .offset = 1, .count = 100}, shared, "outside its buffer"},
      {{.kind = FrameKind::share, .offset = ~0ULL, .count = 2}, shared, "outside its buffer"},
  };
  for (Case bad : cases) {
    EchoServer server(test_options(), LinkKind::local);
    RawPeer peer(server.address());
    peer.prove_key();
    const iovec part{.iov_base = &bad.header, .iov_len = sizeof(bad.header)};
    peer.socket().write({&part, 1},
                        bad.descriptor ? std::span(&*bad.descriptor, 1) : std::span<int>());
    EXPECT_EQ(peer.read_to_end(), "");
    expect_dropped(server, bad.why);
  }
}

constexpr std::string_view kSecret = "these weights are nobody else's business";

struct Relayed {
  std::string outcome;
  std::string wire;
};

/// Asks an echo server through a relay, which may flip the low bit of one of the dialler's bytes.
Relayed ask_through_relay(Encryption dialler, Encryption acceptor,
                          std::optional<std::size_t> flip = {}) {
  NetOptions options = test_options();
  options.encryption = acceptor;
  const EchoServer server(options);
  options.encryption = dialler;
  const Listener relay = test_listener();
  auto outcome =
      std::async(std::launch::async, [&] { return ask(relay.address, options, kSecret); });

  wait_readable(relay.tcp);
  const FileDescriptor near(::accept(relay.tcp.get(), nullptr, nullptr));
  RawPeer far(server.address());
  std::array<pollfd, 2> ends{{{near.get(), POLLIN, 0}, {far.socket().file().get(), POLLIN, 0}}};
  std::array<std::string, 2> passed;
  while (::poll(ends.data(), ends.size(), 60000) > 0) {
    const std::size_t from = ends[0].revents != 0 ? 0 : 1;
    std::array<char, 4096> block{};
    const ssize_t count = ::recv(ends[from].fd, block.data(), block.size(), 0);
    if (count <= 0) break;
    const std::size_t start = passed[from].size();
    passed[from].append(block.data(), count);
    if (from == 0 && flip >= start && flip < passed[0].size()) block.at(*flip - start) ^= 1;
    ::send(ends[1 - from].fd, block.data(), count, MSG_NOSIGNAL);
  }
  ::shutdown(near.get(), SHUT_RDWR);
  return {outcome.get(), passed[0] + passed[1]};
}

TEST(Stranger, ABuildsNameThatWasChangedOnTheWayIsNotBelieved) {
  const std::size_t name = sizeof(HandshakeHello) + offsetof(HandshakeProof, build);
  EXPECT_THAT(ask_through_relay(Encryption::never, Encryption::never, name).outcome,
              HasSubstr("another job's key"));
}

TEST(Tls, IsNotUsedWithinAHost) {
  const Relayed relayed = ask_through_relay(Encryption::between_hosts, Encryption::between_hosts);
  EXPECT_EQ(relayed.outcome, kSecret);
  EXPECT_THAT(relayed.wire, HasSubstr(kSecret));
}

TEST(Tls, HidesTheBytesIfEitherEndAsks) {
  for (const Relayed& relayed : {ask_through_relay(Encryption::always, Encryption::never),
                                 ask_through_relay(Encryption::never, Encryption::always)}) {
    EXPECT_EQ(relayed.outcome, kSecret);
    EXPECT_THAT(relayed.wire, Not(HasSubstr(kSecret)));
  }
}

TEST(Tls, AWishForItCannotBeRemovedOnTheWay) {
  const Relayed relayed =
      ask_through_relay(Encryption::always, Encryption::never, offsetof(HandshakeHello, wants_tls));
  EXPECT_THAT(relayed.outcome, HasSubstr("cannot connect"));
  EXPECT_THAT(relayed.wire, Not(HasSubstr(kSecret)));
}

}  // namespace
}  // namespace holdfast::stranger_test
