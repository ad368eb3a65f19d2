#include <gtest/gtest.h>

#include "tests/sim/scenario.h"
#include "tests/sim/simulation.h"

namespace holdfast::sim {
namespace {

constexpr int kSeedsInBlock = 100;

class Simulated : public testing::TestWithParam<int> {};

TEST_P(Simulated, JobsKeepTheirPromises) {
  std::uint32_t faults = 0;
  std::uint64_t norms = 0;
  std::uint64_t patches = 0;
  int moves = 0;
  for (int seed = GetParam(); seed < GetParam() + kSeedsInBlock; ++seed) {
    const Outcome outcome = simulate(seed);
    EXPECT_EQ(outcome.broken, "") << "replay it with build/tests/sim/simulate " << seed;
    faults += outcome.faults;
    norms += outcome.norms;
    patches += outcome.patches;
    moves += static_cast<int>(outcome.has_moved_master);
  }
  EXPECT_GT(faults, 2 * kSeedsInBlock);
  EXPECT_GT(moves, 1);
  EXPECT_GT(patches, 0);
  EXPECT_EQ(norms > 0, GetParam() >= kFirstClippedSeed);
}

INSTANTIATE_TEST_SUITE_P(FromSeed, Simulated, testing::Range(0, 2000, kSeedsInBlock),
                         testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(ClippedFromSeed, Simulated,
                         testing::Range(kFirstClippedSeed, kFirstClippedSeed + 500, kSeedsInBlock),
                         testing::PrintToStringParamName());

class SimulatedFollowing : public testing::TestWithParam<int> {};

TEST_P(SimulatedFollowing, JobsKeepTheirPromises) {
  std::uint64_t merged_chains = 0;
  for (int seed = GetParam(); seed < GetParam() + kSeedsInBlock; ++seed) {
    const Outcome outcome = simulate(seed);
    EXPECT_EQ(outcome.broken, "") << "replay it with build/tests/sim/simulate " << seed;
    merged_chains += outcome.merged_chains;
  }
  EXPECT_GT(merged_chains, 10);
}

INSTANTIATE_TEST_SUITE_P(FromSeed, SimulatedFollowing,
                         testing::Range(kFirstFollowedSeed, kFirstFollowedSeed + 800,
                                        kSeedsInBlock),
                         testing::PrintToStringParamName());

class SimulatedProvidedOptimizer : public testing::TestWithParam<int> {};

TEST_P(SimulatedProvidedOptimizer, JobsKeepTheirPromises) {
  ExchangeCounts all;
  for (int seed = GetParam(); seed < GetParam() + kSeedsInBlock; ++seed) {
    const Outcome outcome = simulate(seed);
    EXPECT_EQ(outcome.broken, "") << "replay it with build/tests/sim/simulate " << seed;
    all.replays += outcome.exchanges.replays;
    all.catch_ups += outcome.exchanges.catch_ups;
  }
  EXPECT_GT(all.replays, 0);
  EXPECT_GT(all.catch_ups, 0);
}

INSTANTIATE_TEST_SUITE_P(FromSeed, SimulatedProvidedOptimizer,
                         testing::Range(kFirstProvidedSeed, kFirstProvidedSeed + 500,
                                        kSeedsInBlock),
                         testing::PrintToStringParamName());

TEST(Simulation, AWorkerThatIsCutOffFromTheMasterRepairsNothingOfALaterSegment) {
  EXPECT_EQ(simulate(kFirstFollowedSeed + 1285).broken, "");
}

TEST(Simulation, ReachesTheRarerPathsOfTheExchange) {
  ExchangeCounts all;
  for (int seed = 0; seed < 2000 && std::min({all.team_sums, all.replays, all.catch_ups}) < 20;
       ++seed) {
    const ExchangeCounts counts = simulate(seed).exchanges;
    all.team_sums += counts.team_sums;
    all.replays += counts.replays;
    all.catch_ups += counts.catch_ups;
  }
  EXPECT_GE(all.team_sums, 20);
  EXPECT_GE(all.replays, 20);
  EXPECT_GE(all.catch_ups, 20);
}

/// Whether any of the seeds that the tests run breaks this promise with the bug.
bool is_caught(PlantedBug bug, std::string_view promise) {
  for (int seed = 0; seed < 2000; ++seed) {
    if (simulate(seed, {}, bug).broken.starts_with(promise)) return true;
  }
  return false;
}

TEST(Simulation, CatchesATermThatTwoCanClaim) {
  EXPECT_TRUE(is_caught(PlantedBug::shared_terms, "one term had two masters"));
}

TEST(Simulation, CatchesAMasterThatWritesUnchecked) {
  EXPECT_TRUE(is_caught(PlantedBug::unfenced_master, "a deposed master wrote"));
}

TEST(Simulation, AJobOfManySlowStepsIsGivenTheTimeToFinish) {
  using namespace std::chrono_literals;
  Scenario scenario{.toy = Toy::make(true),
                    .hosts = {{{.role = Role::master}},
                              {{.role = Role::ps}, {.role = Role::worker}},
                              {{.role = Role::worker, .index = 1}}},
                    .replica_counts = {.workers = 2, .servers = 1},
                    .latency = 2ms,
                    .task_times = {80ms, 2ms, 1ms}};
  scenario.toy.examples = 28;
  scenario.toy.piece_floats = 16;
  scenario.toy.job.train = {
      .batch_size = 1, .slices = 1, .epochs = 8, .strategy = Strategy::allreduce};
  EXPECT_EQ(simulate(std::move(scenario)).broken, "");
}

TEST(Simulation, ReplaysExactly) {
  for (int seed = 0; seed < 20; ++seed) {
    const std::uint64_t digest = simulate(seed).digest;
    EXPECT_EQ(simulate(seed, [](std::string_view) {}).digest, digest) << seed;
    EXPECT_NE(simulate(seed + 1).digest, digest) << seed;
  }
}

}  // namespace
}  // namespace holdfast::sim
