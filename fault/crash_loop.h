#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>

#include "core/protocol/control_messages.h"

namespace holdfast {

struct Crash {
  Death death;
  /// "worker 1 on node3 was killed by signal 11".
  std::string description;
  /// The replica had taken up work that was given out after the previous crash. Replicas that die
  /// together therefore count as one crash.
  bool was_at_work = false;
};

/// Tells crashes that a restart cures from those that it cannot, by whether training gets anywhere
/// in between. The master keeps it in its record.
struct CrashLoop {
  enum class Remedy : std::uint8_t {
    restart,
    /// This replica alone keeps crashing.
    retire,
    /// The work kills whoever takes it.
    fail,
  };

  /// Counts the crash and chooses the remedy. Training had reached step `reached`, and `others`
  /// replicas of the same role could do the work.
  Remedy decide(const Crash& crash, Step reached, std::size_t others, std::uint32_t max_restarts);

  Step step = 0;
  std::uint32_t crashes = 0;
  std::set<std::string> victims;
  std::string first_cause;
};

}  // namespace holdfast
