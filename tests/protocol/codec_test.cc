#include "core/protocol/codec.h"

#include <gtest/gtest.h>

#include "core/base/error.h"
#include "core/base/random.h"

namespace holdfast::codec_test {
namespace {

std::vector<std::byte> bytes_of(Message message) {
  Codec codec;
  const std::span<const std::byte> bytes = codec.encode(message);
  return {bytes.begin(), bytes.end()};
}

ServerReport full_report() {
  return {.view = View{7},
          .shards = {{.progress = Progress{.step = 3, .cursors = {{.taken = 5, .dry = true}}},
                      .failure = "nan",
                      .late_lane = lane_at(2),
                      .late_for = std::chrono::seconds(1)}}};
}

TEST(Codec, DecodesWhatItEncodes) {
  const ServerReport sent = full_report();
  Codec codec;
  const ServerReport& got = *std::get<const ServerReport*>(codec.decode(bytes_of(&sent)));
  EXPECT_EQ(got.view, View{7});
  EXPECT_EQ(got.shards.at(0).progress->cursors, sent.shards[0].progress->cursors);
  EXPECT_EQ(got.shards.at(0).failure, "nan");
  EXPECT_EQ(bytes_of(&got), bytes_of(&sent));
}

TEST(Codec, LeavesNothingOfTheLastMessageInTheNext) {
  const ServerReport full = full_report();
  const ServerReport bare{.shards = {{}}};
  Codec codec;
  codec.decode(bytes_of(&full));
  EXPECT_EQ(bytes_of(codec.decode(bytes_of(&bare))), bytes_of(&bare));
}

TEST(Codec, RefusesAMessageThatIsCutShortOrGoesOn) {
  const ServerReport report = full_report();
  std::vector<std::byte> bytes = bytes_of(&report);
  Codec codec;
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(codec.decode(std::span(bytes).first(size)), Error) << size;
  }
  bytes.emplace_back();
  EXPECT_THROW(codec.decode(bytes), Error);
}

TEST(Codec, GarbageIsRefusedOrReadWhole) {
  const ServerReport report = full_report();
  RandomStream random(RandomKey(2));
  Codec codec;
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::vector<std::byte> bytes = bytes_of(&report);
    bytes[random.below(bytes.size())] = static_cast<std::byte>(random.bits());
    try {
      EXPECT_EQ(bytes_of(codec.decode(bytes)).size(), bytes.size());
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace holdfast::codec_test
