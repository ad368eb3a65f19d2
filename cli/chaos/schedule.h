#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/base/clock.h"
#include "core/base/ids.h"
#include "core/base/random.h"

namespace holdfast {

/// A short freeze ends before cluster.timeout_seconds, and a long one after.
enum class FaultKind : std::uint8_t { kill, term, short_freeze, long_freeze };

std::string_view to_string(FaultKind kind);

/// What a fault hits: a replica, the supervisor of that replica, or the supervisor with all its
/// replicas.
enum class FaultScope : std::uint8_t { replica, supervisor, host };

std::string_view to_string(FaultScope scope);

/// What the user asked for.
struct FaultOptions {
  static constexpr std::uint32_t kDefaultCount = 6;

  /// Neither `roles` nor `kinds` is empty. A role that is named twice gets twice the faults.
  std::vector<Role> roles{Role::worker, Role::ps, Role::master};
  std::vector<FaultKind> kinds{FaultKind::kill, FaultKind::term, FaultKind::short_freeze,
                               FaultKind::long_freeze};
  /// Not empty. The faults take these in turn.
  std::vector<FaultScope> scopes{FaultScope::replica};
  std::uint64_t seed = 1;
  std::optional<std::uint32_t> count;
  /// The time from one fault to the next. Without it they are spread over the job's steps.
  std::optional<Duration> every;

  /// The number of faults; nothing if they go on until the job ends.
  std::optional<std::uint32_t> limit() const {
    return every ? count : count.value_or(kDefaultCount);
  }
};

struct PlannedFault {
  Role role = Role::worker;
  FaultKind kind = FaultKind::kill;
  FaultScope scope = FaultScope::replica;
  /// Chooses among the role's replicas.
  std::uint64_t pick = 0;
  Duration frozen_for{};
  /// It is due once training has reached `step`, and the fault before it is `after` old.
  Step step = 1;
  Duration after{};

  bool operator==(const PlannedFault&) const = default;
};

/// The faults for a job of `steps` steps: a function of the arguments alone. They come in rounds,
/// each of which has every pair of a role and a kind once, and takes both in turn so that even a
/// few faults are of many sorts.
class FaultSchedule {
 public:
  FaultSchedule(FaultOptions fault_options, Step steps, Duration timeout);

  /// Nothing after the last fault.
  std::optional<PlannedFault> next();

 private:
  void deal_round();
  Duration freeze_for(FaultKind kind);

  FaultOptions options_;
  Step steps_;
  Duration timeout_;
  RandomStream random_;
  std::uint64_t dealt_ = 0;
  std::vector<PlannedFault> round_;
};

}  // namespace holdfast
