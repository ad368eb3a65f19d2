#include "tests/sim/growth.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "core/base/error.h"
#include "tests/support/sanitizers.h"

namespace {

std::uint64_t& blocks_run() {
  static std::uint64_t blocks = 0;
  return blocks;
}

}  // namespace

// The compiler calls it in every basic block of the files that CMakeLists.txt lists.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void __sanitizer_cov_trace_pc() { ++blocks_run(); }

namespace holdfast::sim {
namespace {

/// For a cost that is level but for a logarithm. One that grew with the cluster would show about 8.
constexpr double kLevel = 1.6;

/// One job at two sizes, the larger with eight times the workers and the servers.
class Comparison {
 public:
  explicit Comparison(Mode mode)
      : small_(run({.workers = 32, .servers = 4, .mode = mode})),
        large_(run({.workers = 256, .servers = 32, .mode = mode})) {}

  /// How many times as much of `cost` a role spends in the larger on each step, worker and server.
  double for_each_link(std::string_view phase, Role role, std::uint64_t Cost::* cost) const {
    return growth(phase, [&](const Phase& of, ClusterSize size) {
      return static_cast<double>(of.of(role).*cost) / of.steps / size.workers / size.servers;
    });
  }

  /// The same for the master, on each replica in each second.
  double for_each_replica(std::string_view phase, std::uint64_t Cost::* cost) const {
    return growth(phase, [&](const Phase& of, ClusterSize size) {
      return static_cast<double>(of.of(Role::master).*cost) / to_seconds(of.length) /
             (size.workers + size.servers);
    });
  }

 private:
  struct Run {
    ClusterSize size;
    std::vector<Phase> phases;
  };

  static Run run(ClusterSize size) { return {size, measure_growth(size, blocks_run)}; }

  double growth(std::string_view name, const auto& figure) const {
    const auto in = [&](const Run& run) {
      const auto phase = std::ranges::find(run.phases, name, &Phase::name);
      expect(phase != run.phases.end(), "there is such a phase");
      return figure(*phase, run.size);
    };
    return in(large_) / in(small_);
  }

  Run small_;
  Run large_;
};

TEST(Growth, ASyncJobCostsNoMoreThanItsWork) {
  const Comparison growth(Mode::sync);
  for (const Role role : {Role::ps, Role::worker}) {
    EXPECT_LT(growth.for_each_link("calm", role, &Cost::bytes), kLevel) << to_string(role);
    EXPECT_LT(growth.for_each_link("calm", role, &Cost::effort), kLevel) << to_string(role);
  }
  for (const char* phase : {"start", "calm", "worker lost", "server lost", "end"}) {
    EXPECT_LT(growth.for_each_replica(phase, &Cost::messages), kLevel) << phase;
    // A sanitizer's build inlines less, so the other files call counted copies of shared functions.
    if (kIsSanitized) continue;
    EXPECT_LT(growth.for_each_replica(phase, &Cost::effort), kLevel) << phase;
  }
  EXPECT_LT(growth.for_each_replica("calm", &Cost::bytes), kLevel);
  // A new plan tells every worker of every server.
  for (const char* phase : {"start", "worker lost", "server lost"}) {
    EXPECT_LT(growth.for_each_link(phase, Role::master, &Cost::bytes), 1) << phase;
  }
}

TEST(Growth, AnAsyncJobCostsNoMoreThanItsWork) {
  const Comparison growth(Mode::async);
  for (const Role role : {Role::ps, Role::worker}) {
    EXPECT_LT(growth.for_each_link("calm", role, &Cost::bytes), kLevel) << to_string(role);
    EXPECT_LT(growth.for_each_link("calm", role, &Cost::effort), kLevel) << to_string(role);
  }
}

}  // namespace
}  // namespace holdfast::sim
