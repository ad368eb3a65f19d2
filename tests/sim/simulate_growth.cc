// simulate_growth WORKERS SERVERS: prints what each role of such a cluster spends in each phase of
// a job, as CSV.

#include <fmt/core.h>

#include <string>

#include "core/base/error.h"
#include "tests/sim/growth.h"

namespace holdfast::sim {
namespace {

/// The simulator has one thread, which never waits, so this is processor time on an idle machine.
std::uint64_t nanoseconds() {
  return std::chrono::nanoseconds(Instant::clock::now().time_since_epoch()).count();
}

std::uint32_t count_in(const std::string& word) {
  if (word.empty() || word.size() > 6 || word.find_first_not_of("0123456789") != word.npos) {
    throw InputError(fmt::format("{} is not a number of replicas", word));
  }
  return static_cast<std::uint32_t>(std::stoul(word));
}

void print_growth(ClusterSize size) {
  const std::vector<Phase> phases = measure_growth(size, nanoseconds);
  fmt::print("phase,steps,seconds,role,messages,bytes,cpu_seconds\n");
  for (const Phase& phase : phases) {
    for (const Role role : {Role::master, Role::ps, Role::worker}) {
      const Cost& bill = phase.of(role);
      fmt::print("{},{},{:.3f},{},{},{},{:.6f}\n", phase.name, phase.steps,
                 to_seconds(phase.length), to_string(role), bill.messages, bill.bytes,
                 static_cast<double>(bill.effort) / 1e9);
    }
  }
}

}  // namespace
}  // namespace holdfast::sim

int main(int argc, char** argv) {
  using holdfast::sim::count_in;
  try {
    if (argc != 3) throw holdfast::InputError("usage: simulate_growth WORKERS SERVERS");
    holdfast::sim::print_growth({.workers = count_in(argv[1]), .servers = count_in(argv[2])});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
