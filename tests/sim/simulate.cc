// simulate SEED: prints one run's history. simulate FIRST COUNT: runs many, and lists the failures.

#include <fmt/core.h>

#include <cstdio>
#include <string>

#include "tests/sim/simulation.h"

namespace {

using holdfast::sim::Outcome;
using holdfast::sim::simulate;

int replay(std::uint64_t seed) {
  static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));
  const Outcome outcome = simulate(seed, [](std::string_view line) { fmt::print("{}\n", line); });
  fmt::print("{}\n", outcome.broken.empty() ? "every promise was kept" : outcome.broken);
  return outcome.broken.empty() ? 0 : 1;
}

int sweep(std::uint64_t first, std::uint64_t count) {
  std::uint64_t failures = 0;
  std::uint64_t faults = 0;
  std::uint64_t moves = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    // It stays on the screen if a broken invariant aborts the program.
    fmt::print(stderr, "seed {} \r", seed);
    const Outcome outcome = simulate(seed);
    faults += outcome.faults;
    moves += static_cast<std::uint64_t>(outcome.has_moved_master);
    if (outcome.broken.empty()) continue;
    ++failures;
    fmt::print("seed {}: {}\n", seed, outcome.broken);
    static_cast<void>(std::fflush(stdout));
  }
  fmt::print("{} seeds, {} faults, {} jobs whose master moved, {} failures\n", count, faults, moves,
             failures);
  return failures == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2) return replay(std::stoull(argv[1]));
  if (argc == 3) return sweep(std::stoull(argv[1]), std::stoull(argv[2]));
  fmt::print(stderr, "usage: simulate SEED | simulate FIRST COUNT\n");
  return 2;
}
