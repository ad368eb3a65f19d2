// How groups form over the project's transport.

#include "collectives/transport_group.h"

#include <gmock/gmock.h>

#include <array>
#include <future>

#include "tests/support/process.h"

namespace holdfast {
namespace {

using testing::HasSubstr;

class Forming : public testing::Test {
 protected:
  std::unique_ptr<Communicator> join(std::size_t rank, std::uint64_t id,
                                     const char* secret = "key") {
    return make_transport_group(
        {.id = GroupId{id}, .names = {"worker 4", "worker 7"}, .self = rank_at(rank)},
        {listeners_[0].address, listeners_[1].address}, listeners_.at(rank),
        {.key = JobKey::derive(secret, ""), .max_payload_floats = 1});
  }

  /// The sum of the members' values, or the failure.
  static std::string sum(Communicator& group, float value, Duration patience = kPatience) {
    try {
      std::array values{value, value};
      group.all_reduce(values, Instant::clock::now() + patience);
      return std::to_string(static_cast<int>(values[0]));
    } catch (const CollectiveError& error) {
      return error.what();
    }
  }

  static std::future<std::string> start_sum(Communicator& group, float value) {
    return std::async(std::launch::async, [&group, value] { return sum(group, value); });
  }

  static constexpr Duration kMoment = std::chrono::milliseconds(200);
  std::array<Listener, 2> listeners_{listen_on({}, Reach::loopback, false),
                                     listen_on({}, Reach::loopback, false)};
};

TEST_F(Forming, AMemberOfTheNextGroupIsKeptOutOfThisOneAndWaits) {
  auto behind = join(0, 1);
  const auto ahead = join(1, 2);
  std::future<std::string> theirs = start_sum(*ahead, 10);
  EXPECT_EQ(sum(*behind, 100, kMoment), "waited in vain for worker 7: there is no link yet");
  behind.reset();
  EXPECT_EQ(sum(*join(0, 2), 1), "11");
  EXPECT_EQ(theirs.get(), "11");
}

TEST_F(Forming, AnotherJobsKeyIsRefusedAndNamed) {
  const auto ours = join(0, 1);
  await("the refusal", [&] {
    const std::string failure = sum(*join(1, 1, "other"), 1, kMoment);
    EXPECT_THAT(failure, HasSubstr("waited in vain for worker 4"));
    return failure.ends_with("the peer has another job's key");
  });
}

TEST_F(Forming, AnAbortEndsTheWaitForOneWhoNeverComes) {
  const auto alone = join(1, 1);
  std::future<std::string> result = start_sum(*alone, 1);
  alone->abort("the plan has changed");
  EXPECT_EQ(result.get(), "the plan has changed");
}

TEST_F(Forming, AnAbortBetweenCallsReachesTheOthers) {
  const auto first = join(0, 1);
  const auto second = join(1, 1);
  std::future<std::string> theirs = start_sum(*second, 1);
  EXPECT_EQ(sum(*first, 2), "3");
  EXPECT_EQ(theirs.get(), "3");
  first->abort("out of memory");
  EXPECT_EQ(sum(*second, 1), "worker 4 gave up: out of memory");
}

}  // namespace
}  // namespace holdfast
