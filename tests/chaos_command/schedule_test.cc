#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "cli/chaos/schedule.h"

namespace holdfast::schedule_test {
namespace {

using namespace std::chrono_literals;

constexpr Step kToySteps = 10'000;
constexpr Duration kTimeout = 10s;

std::vector<PlannedFault> faults_of(const FaultOptions& fault_options) {
  FaultSchedule schedule(fault_options, kToySteps, kTimeout);
  std::vector<PlannedFault> faults;
  while (const std::optional<PlannedFault> fault = schedule.next()) faults.push_back(*fault);
  return faults;
}

TEST(FaultSchedule, DependsOnTheSeedAlone) {
  EXPECT_EQ(faults_of({.seed = 7}), faults_of({.seed = 7}));
  EXPECT_NE(faults_of({.seed = 7}), faults_of({.seed = 8}));
}

TEST(FaultSchedule, ByDefaultHasEveryRoleAndKindSpreadOverTheJob) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const std::vector<PlannedFault> faults = faults_of({.seed = seed});
    ASSERT_EQ(faults.size(), FaultOptions::kDefaultCount);
    std::set<Role> roles;
    std::set<FaultKind> kinds;
    for (const PlannedFault& fault : faults) {
      roles.insert(fault.role);
      kinds.insert(fault.kind);
    }
    EXPECT_EQ(roles.size(), 3);
    EXPECT_EQ(kinds.size(), 4);
    EXPECT_TRUE(std::ranges::is_sorted(faults, {}, &PlannedFault::step));
    EXPECT_LT(faults.front().step, kToySteps / 4);
    EXPECT_GT(faults.back().step, kToySteps / 2);
    EXPECT_LT(faults.back().step, kToySteps);
  }
}

TEST(FaultSchedule, ARoundHasEveryPairOnce) {
  std::set<std::pair<Role, FaultKind>> pairs;
  for (const PlannedFault& fault : faults_of({.roles = {Role::ps, Role::worker}, .count = 8})) {
    pairs.emplace(fault.role, fault.kind);
  }
  EXPECT_EQ(pairs.size(), 8);
}

TEST(FaultSchedule, ARoleNamedTwiceGetsTwiceTheFaults) {
  const std::vector<PlannedFault> faults =
      faults_of({.roles = {Role::worker, Role::ps, Role::worker}, .count = 120});
  EXPECT_EQ(std::ranges::count(faults, Role::worker, &PlannedFault::role), 80);
}

TEST(FaultSchedule, FreezesFallOnBothSidesOfTheTimeout) {
  for (const PlannedFault& fault : faults_of({.count = 1000})) {
    const bool is_long = fault.kind == FaultKind::long_freeze;
    EXPECT_EQ(fault.frozen_for > 0s, is_long || fault.kind == FaultKind::short_freeze);
    EXPECT_EQ(fault.frozen_for > kTimeout, is_long);
  }
}

TEST(FaultSchedule, TimedFaultsEndOnlyWithACount) {
  FaultSchedule endless({.every = 5s}, kToySteps, kTimeout);
  for (int fault = 0; fault < 100; ++fault) EXPECT_EQ(endless.next().value().after, 5s);
  EXPECT_EQ(faults_of({.count = 20, .every = 5s}).size(), 20);
}

}  // namespace
}  // namespace holdfast::schedule_test
