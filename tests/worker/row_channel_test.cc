#include "worker/row_channel.h"

#include <gtest/gtest.h>

#include <future>
#include <semaphore>

#include "core/base/error.h"

namespace holdfast::row_channel_test {
namespace {

class RowChannelTest : public testing::Test {
 protected:
  /// Pulls on another thread, and returns once that has woken this one.
  std::future<std::span<const ShardRows>> ask() {
    auto answer = std::async(std::launch::async, [this] { return channel_.pull(lookups_); });
    woken_.acquire();
    return answer;
  }

  std::counting_semaphore<> woken_{0};
  RowChannel channel_{[this] { woken_.release(); }};
  std::vector<Lookup> lookups_{2};
  std::vector<ShardRows> shards_{3};
};

TEST_F(RowChannelTest, EachRequestIsTakenOnceAndAnswered) {
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(channel_.take_request(), nullptr);
    auto answer = ask();
    EXPECT_EQ(channel_.take_request(), &lookups_);
    EXPECT_EQ(channel_.take_request(), nullptr);
    channel_.answer(shards_);
    EXPECT_EQ(answer.get().data(), shards_.data());
  }
  EXPECT_FALSE(channel_.has_refused());
}

TEST_F(RowChannelTest, ClosingEndsTheWaitWhetherOrNotTheRequestWasTaken) {
  for (const bool is_taken : {false, true}) {
    channel_.open();
    EXPECT_FALSE(channel_.has_refused());
    auto answer = ask();
    if (is_taken) channel_.take_request();
    channel_.close();
    EXPECT_THROW(answer.get(), Error);
    EXPECT_EQ(channel_.take_request(), nullptr);
    channel_.close();
    EXPECT_TRUE(channel_.has_refused());
  }
}

TEST_F(RowChannelTest, ClosingSpoilsOnlyATaskThatAsksAgain) {
  channel_.close();
  EXPECT_FALSE(channel_.has_refused());
  EXPECT_THROW(channel_.pull(lookups_), Error);
  EXPECT_THROW(channel_.pull(lookups_), Error);
  EXPECT_TRUE(channel_.has_refused());
  EXPECT_FALSE(woken_.try_acquire());
}

}  // namespace
}  // namespace holdfast::row_channel_test
