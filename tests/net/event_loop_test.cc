#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/net/connector.h"
#include "core/net/endpoint.h"
#include "core/net/receive_pool.h"
#include "core/net/resolver.h"
#include "tests/net/harness.h"
#include "tests/support/suspension.h"

namespace holdfast::event_loop_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Endpoint numeric(const std::string& host, std::uint16_t port = 0) {
  return Endpoint::numeric(host, port).value();
}

/// A port that is ours, and refuses connections.
struct DeadPort {
  DeadPort() {
    const Endpoint any = numeric("127.0.0.1");
    socket = open_socket(any);
    EXPECT_EQ(::bind(socket.get(), any.data(), any.size()), 0);
    address = {.host = "127.0.0.1", .port = Endpoint::near_end(socket.get()).value().port()};
  }

  FileDescriptor socket;
  Address address;
};

TEST(JobKey, DependsOnSecretAndSaltAndSurvivesHex) {
  const std::string hex = JobKey::derive("ab", "c").to_hex();
  EXPECT_EQ(JobKey::from_hex(hex).to_hex(), hex);
  EXPECT_NE(JobKey::derive("a", "bc").to_hex(), hex);
  EXPECT_NE(JobKey::derive("ab", "d").to_hex(), hex);
  EXPECT_NE(JobKey::derive({}, "c").to_hex(), hex);
  EXPECT_THROW(JobKey::from_hex(hex.substr(1)), InputError);
  EXPECT_THROW(JobKey::from_hex(hex.substr(1) + "g"), InputError);
  EXPECT_NE(random_token(), random_token());
}

TEST(Listener, NamesAPortThatIsTaken) {
  const Listener first = test_listener();
  EXPECT_THAT([&] { listen_on(first.address, Reach::loopback, false); },
              ThrowsMessage<InputError>(HasSubstr(to_string(first.address))));
}

TEST(Listener, KeepsToTheLoopbackAddressThatIsWanted) {
  const Listener listener = listen_on({.host = "127.0.0.2"}, Reach::loopback, false);
  EXPECT_EQ(to_string(Endpoint::near_end(listener.tcp.get()).value()), to_string(listener.address));
}

TEST(Listener, OutlivesTheLoopThatBorrowsIt) {
  const Listener kept = test_listener(LinkKind::local);
  for (int incarnation = 0; incarnation < 2; ++incarnation) {
    TestNode node(test_options());
    node.send(node.loop.dial(kept.address), "");
    node.loop.accept_from(
        {FileDescriptor(::dup(kept.tcp.get())), FileDescriptor(::dup(kept.local.get())), {}});
    node.frame = [&](LinkId, std::string_view, const Payload&) { node.loop.exit(5); };
    EXPECT_EQ(node.run(), 5);
  }
}

TEST(Endpoint, TellsHostsApart) {
  for (const char* host : {"localhost", "127.0.0.1", "127.8.0.1", "::1", "::ffff:127.0.0.1"}) {
    EXPECT_TRUE(is_loopback(host)) << host;
  }
  for (const char* host : {"", "node3", "127.example", "192.0.2.1", "::"}) {
    EXPECT_FALSE(is_loopback(host)) << host;
  }
  EXPECT_TRUE(crosses_hosts(numeric("192.0.2.1"), numeric("192.0.2.2")));
  EXPECT_FALSE(crosses_hosts(numeric("192.0.2.1", 1), numeric("::ffff:192.0.2.1", 2)));
  EXPECT_FALSE(crosses_hosts(numeric("127.0.0.1"), numeric("127.0.0.2")));
}

TEST(Dial, SaysThatItWasRefused) {
  const DeadPort dead;
  EXPECT_EQ(ask(dead.address, test_options()),
            "cannot connect to " + to_string(dead.address) + ": Connection refused");
}

TEST(Dial, GivesUpOnAListenerThatNobodyServes) {
  NetOptions options = test_options();
  options.timeout = std::chrono::milliseconds(100);
  const Listener frozen = test_listener(LinkKind::local);
  EXPECT_THAT(ask(frozen.address, options), HasSubstr("did not finish the handshake in 100 ms"));
}

TEST(Dial, FallsBackFromTheLocalSocketToAName) {
  const EchoServer server(test_options());
  const Address address{.host = "localhost",
                        .port = server.address().port,
                        .local = test_listener(LinkKind::local).address.local};
  EXPECT_EQ(ask(address, test_options()), "hello");
}

TEST(Dial, TriesEachAddressOfAName) {
  const DeadPort dead;
  const Listener live = test_listener();
  std::promise<Resolver::Result> answer;
  answer.set_value({.endpoints = {numeric("127.0.0.1", dead.address.port),
                                  numeric("127.0.0.1", live.address.port)}});
  Reactor reactor;
  FileDescriptor socket;
  std::optional<Connector> connector;
  const auto advance = [&] {
    socket = connector->advance(Instant());
    if (socket) reactor.stop();
  };
  connector.emplace(reactor, answer.get_future(), Instant(test_options().timeout), advance);
  advance();
  reactor.run();
  EXPECT_EQ(Endpoint::far_end(socket.get()).value().port(), live.address.port);
}

TEST(Resolver, AHungLookUpHoldsUpNoOtherAndFailuresAreNotKept) {
  std::promise<void> release;
  const auto look_ups = std::make_shared<std::atomic<int>>(0);
  Resolver resolver(std::make_shared<Doorbell>(),
                    [look_ups, released = release.get_future().share()](
                        const std::string& host, std::uint16_t) -> std::vector<Endpoint> {
                      ++*look_ups;
                      if (host == "slow") released.wait();
                      throw Error("no " + host);
                    });
  const Resolver::Answer slow = resolver.resolve("slow", 1);
  const Resolver::Answer joined = resolver.resolve("slow", 1);
  EXPECT_EQ(resolver.resolve("quick", 1).get().failure, "no quick");

  Reactor reactor;
  const Instant deadline(std::chrono::seconds(1));
  Connector connector(reactor, slow, deadline, [] {});
  EXPECT_FALSE(connector.advance(Instant()));
  EXPECT_THAT([&] { connector.advance(deadline); }, ThrowsMessage<Error>(HasSubstr("in time")));

  release.set_value();
  EXPECT_EQ(joined.get().failure, "no slow");
  EXPECT_THAT([&] { connector.advance(Instant()); }, ThrowsMessage<Error>(HasSubstr("no slow")));
  EXPECT_EQ(*look_ups, 2);
  resolver.resolve("slow", 1).wait();
  EXPECT_EQ(*look_ups, 3);
}

TEST(ReceivePool, FreesOnlyWhatHasLongBeenUnused) {
  ReceivePool pool;
  std::shared_ptr<Buffer> held = pool.take(10);
  const std::weak_ptr<Buffer> once_held = held;
  const std::weak_ptr<Buffer> idle = pool.take(10);
  const Instant later(2 * ReceivePool::kKeepUnused);
  pool.trim(Instant());
  EXPECT_FALSE(idle.expired());
  pool.trim(later);
  EXPECT_TRUE(idle.expired());
  held.reset();
  pool.trim(later);
  EXPECT_FALSE(once_held.expired());
}

TEST(Background, RunsTasksInTurnAndHandsThemBack) {
  TestNode node(test_options());
  const std::thread::id home = std::this_thread::get_id();
  std::promise<void> release;
  std::vector<std::string> outcomes;
  const auto note = [&](const std::exception_ptr& error) {
    EXPECT_EQ(std::this_thread::get_id(), home);
    outcomes.push_back(error ? message_of(error) : "fine");
    if (outcomes.size() == 2) node.loop.exit(0);
  };
  std::thread::id destroyed_on;
  std::shared_ptr<void> witness(nullptr, [&](void*) { destroyed_on = std::this_thread::get_id(); });

  node.loop.run(Background::compute, [&] { release.get_future().wait(); }, note);
  node.loop.run(Background::compute, [witness = std::move(witness)] { throw Error("full"); }, note);
  node.loop.run(
      Background::small_io,
      [] {
        sigset_t blocked{};
        ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
        EXPECT_TRUE(::sigismember(&blocked, SIGTERM));
      },
      [&](const std::exception_ptr&) { release.set_value(); });
  node.run();
  EXPECT_THAT(outcomes, ElementsAre("fine", "full"));
  EXPECT_EQ(destroyed_on, home);
}

TEST(EventLoop, ASignalIsAnEvent) {
  TestNode node(test_options());
  node.loop.on_signal(SIGUSR1, [&] { node.loop.exit(9); });
  ASSERT_EQ(::raise(SIGUSR1), 0);
  EXPECT_EQ(node.run(), 9);
}

TEST(EventLoop, WhatTheNodeThrowsIsNotTakenForALinksFailure) {
  TestNode node(test_options());
  node.send(node.loop.dial(node.listen()), "");
  node.frame = [](LinkId, std::string_view, const Payload&) { throw Error("the node's own"); };
  EXPECT_THAT([&] { node.run(); }, ThrowsMessage<Error>(HasSubstr("the node's own")));
}

TEST(EventLoop, ExitDoesNotWaitForAFrozenPeer) {
  const Listener frozen = test_listener();
  TestNode node(test_options());
  node.send(node.loop.dial(frozen.address), "never read");
  node.loop.exit(4);
  node.loop.exit(5);
  node.tick = [] { ADD_FAILURE() << "an event followed exit"; };
  EXPECT_EQ(node.run(), 4);
}

TEST(EventLoop, ItsClockLeavesOutASuspension) {
  const EventLoop loop(test_options());
  EXPECT_GT(time_left_out([&] { return loop.now(); }), kLeastSuspension);
}

TEST(EventLoop, ATickAfterALongHandlerFollowsTheFramesThatCameMeanwhile) {
  TestNode node(test_options(LinkKind::local));
  const LinkId to_itself = node.loop.dial(node.listen(LinkKind::local));
  const auto send_and_work = [&](std::string_view text, int ticks) {
    node.send(to_itself, text);
    node.loop.flush();
    const Instant end = node.loop.now() + (ticks * kTick);
    while (node.loop.now() < end) std::this_thread::sleep_for(kTick);
  };
  std::string heard;
  node.frame = [&](LinkId, std::string_view text, const Payload&) {
    heard = text;
    if (text == "long") send_and_work("meanwhile", 5);
  };
  node.tick = [&] {
    // The short work makes the frame and the next tick due together.
    if (heard == "open") return send_and_work("long", 1);
    if (!heard.empty()) node.loop.exit(heard == "meanwhile" ? 0 : 1);
  };
  node.send(to_itself, "open");
  EXPECT_EQ(node.run(), 0);
}

}  // namespace
}  // namespace holdfast::event_loop_test
