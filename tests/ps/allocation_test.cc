#include <gtest/gtest.h>

#include "tests/ps/harness.h"
#include "tests/support/allocations.h"

namespace holdfast::ps_test {
namespace {

constexpr Step kWarmUpSteps = 10;
constexpr Step kSteps = 30;

/// Of the steps after the warm-up, each of which is a pull and a push from each of `lanes`.
std::size_t count_allocations(const MakeUpdateOrder& make_order, std::size_t lanes, bool has_table,
                              bool has_follower) {
  TestServer ps(make_order, make_config(has_table),
                has_follower ? make_plan(1, 0, 1) : make_plan());
  if (has_follower) ps.deliver(kFollower, Follow{.pairing = Pairing{1}, .attempt = 1, .holds = 0});
  ps.runtime.keeps_frames = false;
  const Payload gradient = filled(1);
  const Payload rows = row_gradient(7, 1);
  Pull pull{.view = kView, .lanes = {.dealt = 1, .own = {lane_at(0)}}};
  std::vector<Push> pushes;
  for (Step version = 0; version < kSteps; ++version) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      pushes.push_back(make_push(version, lane, version));
    }
  }

  std::size_t at_start = 0;
  for (Step version = 0; version < kSteps; ++version) {
    if (version == kWarmUpSteps) at_start = allocations_so_far();
    pull.version = version;
    ps.deliver(kWorker, pull);
    for (const Push& push : std::span(pushes).subspan(version * lanes, lanes)) {
      if (has_table) ps.deliver(kWorker, RowGradients{}, rows);
      ps.deliver(kWorker, push, gradient);
    }
    if (has_follower) ps.deliver(kFollower, Applied{.version = version + 1, .is_whole = true});
  }
  const std::size_t count = allocations_so_far() - at_start;
  ps.runtime.keeps_frames = true;
  EXPECT_EQ(ps.step(), kSteps);
  return count;
}

TEST(SteadyState, AServersStepAllocatesNothing) {
  for (const bool has_follower : {false, true}) {
    for (const bool has_table : {false, true}) {
      SCOPED_TRACE(testing::Message() << "follower " << has_follower << ", table " << has_table);
      EXPECT_EQ(count_allocations(make_sync_order, 2, has_table, has_follower), 0);
      EXPECT_EQ(count_allocations(make_async_order, 1, has_table, has_follower), 0);
    }
  }
}

}  // namespace
}  // namespace holdfast::ps_test
