#include <gmock/gmock.h>

#include "fault/crash_loop.h"
#include "fault/lanes.h"
#include "fault/placement.h"

namespace holdfast::recovery_plan_test {
namespace {

/// Workers are letters, and a lane with no worker is a dot.
std::string deal(std::string_view before, std::size_t lanes, std::string_view workers) {
  const auto ids = [](std::string_view letters) {
    std::vector<Incarnation> result;
    for (const char letter : letters) result.push_back(static_cast<Incarnation>(letter));
    return result;
  };
  std::string owners;
  for (const Incarnation owner : deal_lanes(ids(before), lanes, ids(workers))) {
    owners += owner == Incarnation::none ? '.' : static_cast<char>(owner);
  }
  return owners;
}

TEST(Lanes, AreDealtInEvenRuns) {
  EXPECT_EQ(deal("", 8, "ab"), "aaaabbbb");
  EXPECT_EQ(deal("", 4, "abc"), "aabc");
  EXPECT_EQ(deal("", 2, "abc"), "ab");
  EXPECT_EQ(deal("ab", 2, ""), "..");
}

TEST(Lanes, OnlyOrphansMoveAfterALoss) {
  EXPECT_EQ(deal("aabbcc", 6, "ac"), "aaaccc");
  EXPECT_EQ(deal("ab", 2, "bc"), "cb");
}

TEST(Lanes, ANewcomerGetsSomeOnlyIfItRelievesSomeone) {
  EXPECT_EQ(deal("bbbb", 4, "ab"), "aabb");
  EXPECT_EQ(deal("bc", 2, "abc"), "bc");
}

std::vector<Candidate> servers_on(std::string_view hosts) {
  std::vector<Candidate> servers;
  for (std::uint32_t index = 0; index < hosts.size(); ++index) {
    servers.push_back(
        {.holder = {.index = index, .incarnation = static_cast<Incarnation>(index + 1)},
         .host = std::string(1, hosts[index])});
  }
  return servers;
}

Placement with_two_copies(std::string_view hosts) {
  Placement placement = deal_shards({}, 0, servers_on(hosts));
  appoint_followers(placement, servers_on(hosts));
  return placement;
}

TEST(Placement, CopiesSitOnDifferentHostsAndAreSpreadEvenly) {
  constexpr std::string_view kHosts = "aabb";
  const Placement placement = with_two_copies(kHosts);
  for (const ShardPlacement& shard : placement.shards) {
    EXPECT_NE(kHosts[shard.primary.index], kHosts[shard.follower.value().index]);
    EXPECT_EQ(copies_on(placement, shard.primary.incarnation), 2);
  }
  EXPECT_EQ(with_two_copies("a").shards.at(0).follower, std::nullopt);
}

TEST(Placement, NoCopyGoesWhereItWouldNotFit) {
  std::vector<Candidate> servers = servers_on("abc");
  servers[0].room = servers[1].room = 1;
  servers[2].room = 2;
  Placement placement = deal_shards({}, 0, servers);
  appoint_followers(placement, servers);
  EXPECT_EQ(placement.shards[0].follower, servers[2].holder);
  EXPECT_EQ(placement.shards[1].follower, std::nullopt);
  EXPECT_EQ(placement.shards[2].follower, std::nullopt);
}

TEST(Placement, AFollowerThatMustBeOnAnotherHostDoesNotMakeDoWithItsPrimarys) {
  std::vector<Candidate> servers = servers_on("aab");
  servers[2].room = 2;
  Placement placement = deal_shards({}, 0, servers);
  appoint_followers(placement, servers, FollowerHost::other);
  EXPECT_EQ(placement.shards[0].follower, servers[2].holder);
  EXPECT_EQ(placement.shards[1].follower, std::nullopt);
  appoint_followers(placement, servers, FollowerHost::any);
  EXPECT_NE(placement.shards[1].follower, std::nullopt);
}

TEST(Placement, AFollowerLeavesItsPrimarysHostWhenAnotherHasRoom) {
  Placement placement = with_two_copies("aa");
  const Placement before = placement;
  appoint_followers(placement, servers_on("aaa"));
  EXPECT_EQ(placement, before);

  std::vector<Candidate> servers = servers_on("aab");
  servers[2].room = 1;
  appoint_followers(placement, servers);
  EXPECT_EQ(placement.shards[0].follower, servers[2].holder);
  EXPECT_GT(placement.shards[0].pairing, before.last_pairing);
  EXPECT_EQ(placement.shards[1], before.shards[1]);
}

TEST(Placement, OnlyAFollowerThatHasCaughtUpTakesOver) {
  const Placement before = with_two_copies("ab");
  const auto is_alive = [](const Holder& holder) { return holder.index == 1; };
  EXPECT_EQ(drop_lost_copies(before, {before.shards[1].pairing}, is_alive), std::nullopt);

  const Placement after = drop_lost_copies(before, {before.shards[0].pairing}, is_alive).value();
  EXPECT_EQ(after.timeline, before.timeline);
  EXPECT_GT(after.view, before.view);
  EXPECT_THAT(after.shards, testing::Each(ShardPlacement{.primary = before.shards[1].primary}));
}

using Remedy = CrashLoop::Remedy;

Crash crash_of(std::uint32_t worker, bool was_at_work = true) {
  return {.death = {.name = {.index = worker}},
          .description = "worker " + std::to_string(worker),
          .was_at_work = was_at_work};
}

TEST(CrashLoop, WorkThatKillsEveryoneFailsWithItsFirstVictim) {
  CrashLoop loop;
  EXPECT_EQ(loop.decide(crash_of(1), 40, 1, 3), Remedy::restart);
  EXPECT_EQ(loop.decide(crash_of(0), 40, 1, 3), Remedy::restart);
  EXPECT_EQ(loop.decide(crash_of(1), 40, 1, 3), Remedy::fail);
  EXPECT_EQ(loop.first_cause, "worker 1");
}

TEST(CrashLoop, CrashesBetweenWhichTrainingMovesAreOnlyRestarted) {
  CrashLoop loop;
  for (Step step = 1; step < 20; ++step)
    EXPECT_EQ(loop.decide(crash_of(0), step, 0, 2), Remedy::restart);
}

TEST(CrashLoop, ManyDeathsAtOnceCountAsOne) {
  CrashLoop loop;
  for (std::uint32_t worker = 0; worker < 9; ++worker) {
    EXPECT_EQ(loop.decide(crash_of(worker, worker == 0), 7, 8, 2), Remedy::restart);
  }
}

TEST(CrashLoop, OneWorkerWithShortLivesIsRetiredUnlessItIsTheLast) {
  Crash crash = crash_of(2);
  crash.death.short_lives = 3;
  EXPECT_EQ(CrashLoop().decide(crash, 5, 1, 3), Remedy::retire);
  EXPECT_EQ(CrashLoop().decide(crash, 5, 0, 3), Remedy::restart);
}

}  // namespace
}  // namespace holdfast::recovery_plan_test
