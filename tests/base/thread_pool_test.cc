#include "core/base/thread_pool.h"

#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <set>
#include <vector>

namespace holdfast::crew_test {
namespace {

using testing::Each;

TEST(ThreadPool, DoesEachItemOnceAndNeverLendsAHandTwice) {
  for (const std::size_t hands : {0, 1, 2, 5, 100}) {
    const ThreadPool threads(hands);
    for (std::size_t count = 0; count < 3000; count += 7) {
      std::vector<int> visits(count);
      std::array<std::atomic<bool>, ThreadPool::kMostThreads> is_busy{};
      threads.share(count, 10, [&](std::size_t first, std::size_t end, std::size_t thread) {
        EXPECT_LE(end - first, 10);
        EXPECT_FALSE(is_busy.at(thread).exchange(true));
        for (std::size_t item = first; item < end; ++item) ++visits[item];
        is_busy.at(thread) = false;
      });
      ASSERT_THAT(visits, Each(1)) << hands << " hands, " << count << " items";
    }
  }
}

TEST(ThreadPool, AllItsHandsWorkAtOnce) {
  const ThreadPool threads(3);
  std::mutex mutex;
  std::condition_variable joined;
  std::set<std::size_t> hands;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  threads.share(100, 1, [&](std::size_t, std::size_t, std::size_t thread) {
    std::unique_lock lock(mutex);
    hands.insert(thread);
    joined.notify_all();
    joined.wait_until(lock, deadline, [&] { return hands.size() == 3; });
  });
  EXPECT_THAT(hands, testing::ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace holdfast::crew_test
