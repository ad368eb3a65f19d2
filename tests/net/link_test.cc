#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <future>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "core/net/frame.h"
#include "core/net/frame_writer.h"
#include "tests/net/harness.h"

namespace holdfast::link_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

bool same_values(const Payload& left, const Payload& right) {
  return left.count == right.count &&
         (left.empty() || std::memcmp(left.values().data(), right.values().data(),
                                      left.values().size_bytes()) == 0);
}

/// A node that has dialled itself, so that one thread sees both ends in a definite order.
class LinkTest : public testing::TestWithParam<LinkKind> {
 protected:
  TestNode node{test_options(GetParam())};
  Address address = node.listen(GetParam());
  LinkId dialled = node.loop.dial(address);
};

TEST_P(LinkTest, FramesOfEveryShapeArriveWholeAndInOrder) {
  std::mt19937 random(1);
  const std::array<std::size_t, 6> sizes{0, 1, 7, 1000, 4096, 70001};
  std::vector<std::pair<std::string, Payload>> sent;
  for (std::size_t index = 0; index < 400; ++index) {
    const std::string text(sizes.at(random() % sizes.size()), static_cast<char>(index));
    const std::size_t count = sizes.at(random() % sizes.size());
    const Memory memory = random() % 2 == 0 ? Memory::heap : Memory::shared;
    sent.emplace_back(text, Payload{patterned(count + 3, memory, index), 3, count});
    node.send(dialled, text, sent.back().second);
  }
  std::size_t next = 0;
  node.frame = [&](LinkId, std::string_view text, const Payload& payload) {
    EXPECT_TRUE(text == sent[next].first) << next;
    EXPECT_TRUE(same_values(payload, sent[next].second)) << next;
    if (++next == sent.size()) node.loop.exit(7);
  };
  EXPECT_EQ(node.run(), 7);
}

TEST_P(LinkTest, SeveralThreadsMoveTheLargePayloadsOfSeveralLinksInOrder) {
  constexpr std::size_t kLinks = 5;
  constexpr std::size_t kFrames = 6;
  NetOptions options = test_options(GetParam());
  options.threads = 3;
  TestNode shared(options);
  const Address own = shared.listen(GetParam());
  std::vector<Payload> payloads;
  for (std::size_t frame = 0; frame < kFrames; ++frame) {
    const std::size_t count = frame % 3 == 1 ? 5 : options.max_payload_floats - frame;
    payloads.push_back(Payload::whole(patterned(count, Memory::heap, frame)));
  }
  std::map<LinkId, std::size_t> echoes;
  for (std::size_t link = 0; link < kLinks; ++link) {
    const LinkId id = echoes.emplace(shared.loop.dial(own), 0).first->first;
    for (const Payload& payload : payloads) shared.send(id, "", payload);
  }
  std::size_t left = kLinks * kFrames;
  // Within a host an echo is read in place, so its buffer must not be reused meanwhile.
  std::vector<Payload> echoed;
  shared.frame = [&](LinkId link, std::string_view text, const Payload& payload) {
    if (!echoes.contains(link)) return shared.send(link, text, echoed.emplace_back(payload));
    EXPECT_TRUE(same_values(payload, payloads.at(echoes[link]++)));
    if (--left == 0) shared.loop.exit(7);
  };
  EXPECT_EQ(shared.run(), 7);
}

TEST_P(LinkTest, TheLargestFrameGoesThereAndBack) {
  const std::string message(kMaxMessageBytes, 'm');
  const Payload large = Payload::whole(patterned(test_options().max_payload_floats, Memory::heap));
  node.send(dialled, message, large);
  node.frame = [&](LinkId link, std::string_view text, const Payload& payload) {
    if (link != dialled) return node.send(link, text, payload);
    EXPECT_TRUE(text == message);
    EXPECT_TRUE(same_values(payload, large));
    EXPECT_EQ(large.buffer.use_count(), 1);
    node.loop.exit(0);
  };
  node.run();
}

TEST_P(LinkTest, AReceivedBufferCanBeMappedAndIsReusedOnlyOnceLetGo) {
  const Payload sent = Payload::whole(patterned(5000, Memory::heap));
  std::vector<const Buffer*> seen;
  Payload kept;
  for (int copy = 0; copy < 3; ++copy) node.send(dialled, "", sent);
  node.frame = [&](LinkId, std::string_view, const Payload& payload) {
    EXPECT_TRUE(payload.buffer->file());
    EXPECT_EQ(payload.offset, 0);
    if (seen.empty()) kept = payload;
    seen.push_back(payload.buffer.get());
    if (seen.size() == 3) node.loop.exit(0);
  };
  node.run();
  EXPECT_NE(seen[0], seen[1]);
  EXPECT_EQ(seen[1], seen[2]);
}

TEST_P(LinkTest, CloseLetsFramesLeaveAndSilencesOnlyTheCloser) {
  node.send(dialled, "first");
  node.send(dialled, "last");
  node.loop.close(dialled);
  node.send(dialled, "too late");
  std::vector<std::string> events;
  node.frame = [&](LinkId link, std::string_view text, const Payload&) {
    EXPECT_NE(link, dialled);
    events.emplace_back(text);
    node.send(link, "unheard");
  };
  node.closed = [&](LinkId link, std::string_view why) {
    EXPECT_NE(link, dialled);
    events.emplace_back(why);
    node.send(link, "to nobody");
    node.loop.close(link);
    node.loop.exit(0);
  };
  node.run();
  EXPECT_THAT(events, ElementsAre("first", "last", "the peer closed the connection"));
}

TEST_P(LinkTest, NoFrameFollowsCloseThoughItHasBeenRead) {
  node.send(dialled, "one");
  node.send(dialled, "two");
  int frames = 0;
  node.frame = [&](LinkId link, std::string_view, const Payload&) {
    ++frames;
    node.loop.close(link);
  };
  node.closed = [&](LinkId link, std::string_view) {
    EXPECT_EQ(link, dialled);
    node.loop.exit(0);
  };
  node.run();
  EXPECT_EQ(frames, 1);
}

TEST_P(LinkTest, ExitLetsFramesLeaveThoughThePeerKeepsTalking) {
  const Payload farewell = Payload::whole(patterned(300000, Memory::heap));
  TestNode leaver(test_options(GetParam()));
  const LinkId link = node.loop.dial(leaver.listen(GetParam()));
  leaver.frame = [&](LinkId from, std::string_view, const Payload&) {
    leaver.send(from, "bye", farewell);
    leaver.loop.exit(3);
  };
  auto status = std::async(std::launch::async, [&] { return leaver.run(); });

  bool has_heard = false;
  for (int copy = 0; copy < 200; ++copy) node.send(link, std::string(10000, 'x'));
  node.frame = [&](LinkId, std::string_view, const Payload& payload) {
    has_heard = same_values(payload, farewell);
  };
  node.closed = [&](LinkId, std::string_view) { node.loop.exit(0); };
  node.run();
  EXPECT_TRUE(has_heard);
  EXPECT_EQ(status.get(), 3);
}

TEST_P(LinkTest, AnOverflowingQueueClosesTheLinkAfterTheHandler) {
  const Payload payload = Payload::whole(patterned(1, Memory::heap));
  const std::string message(kMaxMessageBytes, 'm');
  const LinkId second = node.loop.dial(address);
  for (std::size_t copy = 0; copy <= kMaxQueuedPayloads; ++copy) node.send(dialled, "", payload);
  for (std::size_t bytes = 0; bytes <= kMaxQueuedMessageBytes; bytes += message.size()) {
    node.send(second, message);
  }
  std::vector<LinkId> closed;
  node.closed = [&](LinkId link, std::string_view why) {
    EXPECT_THAT(std::string(why), HasSubstr("queue overflowed"));
    closed.push_back(link);
    if (closed.size() == 2) node.loop.exit(0);
  };
  node.run();
  EXPECT_THAT(closed, testing::UnorderedElementsAre(dialled, second));
  EXPECT_EQ(payload.buffer.use_count(), 1);
}

std::string name_of(const testing::TestParamInfo<LinkKind>& test) {
  return std::array{"local", "tcp", "tls"}.at(static_cast<std::size_t>(test.param));
}

INSTANTIATE_TEST_SUITE_P(Kinds, LinkTest,
                         testing::Values(LinkKind::local, LinkKind::tcp, LinkKind::tls), name_of);

class SharedMemoryTest : public testing::Test {
 protected:
  TestNode node{test_options()};
  LinkId dialled = node.loop.dial(node.listen(LinkKind::local));
};

TEST_F(SharedMemoryTest, ABufferIsMappedOnceAndUnmappedWhenItsOwnerDropsIt) {
  std::shared_ptr<Buffer> buffer = patterned(100, Memory::shared);
  std::weak_ptr<const Buffer> mapping;
  node.send(dialled, "first", {buffer, 0, 10});
  node.send(dialled, "second", {buffer, 40, 60});
  node.frame = [&](LinkId, std::string_view text, const Payload& payload) {
    EXPECT_EQ(buffer.use_count(), 1);
    if (text == "first") {
      mapping = payload.buffer;
      return;
    }
    EXPECT_EQ(payload.buffer, mapping.lock());
    buffer->values()[40] = -1;
    EXPECT_EQ(payload.values()[0], -1);
    buffer.reset();
  };
  node.tick = [&] {
    if (!buffer && mapping.expired()) node.loop.exit(0);
  };
  node.run();
}

TEST_F(SharedMemoryTest, MoreLiveBuffersThanALinkKeepsMappedAllArrive) {
  std::vector<Payload> payloads;
  for (std::size_t index = 0; index < kMaxSharedBuffers + 10; ++index) {
    payloads.push_back(Payload::whole(patterned(4, Memory::shared, index)));
  }
  for (int round = 0; round < 2; ++round) {
    for (const Payload& payload : payloads) node.send(dialled, "", payload);
  }
  std::size_t next = 0;
  node.frame = [&](LinkId, std::string_view, const Payload& payload) {
    EXPECT_TRUE(same_values(payload, payloads[next % payloads.size()])) << next;
    if (++next == 2 * payloads.size()) node.loop.exit(0);
  };
  node.run();
}

}  // namespace
}  // namespace holdfast::link_test
