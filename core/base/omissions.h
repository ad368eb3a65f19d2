#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace holdfast {

/// A provider's own counts of the data. Its ModelDescription names them, and the core only adds
/// them up.
using Counters = std::array<std::uint64_t, 4>;

inline void add_to(Counters& total, const Counters& part) {
  for (std::size_t index = 0; index < total.size(); ++index) total[index] += part[index];
}

/// What was read, and gave the model nothing.
struct Omissions {
  /// Records that were skipped for a missing value.
  std::uint64_t missing = 0;
  /// Records that were skipped under `data.max_bad_records`.
  std::uint64_t damaged = 0;
  Counters counters{};

  /// The records that gave no example.
  std::uint64_t total() const { return missing + damaged; }

  Omissions& operator+=(const Omissions& other) {
    missing += other.missing;
    damaged += other.damaged;
    add_to(counters, other.counters);
    return *this;
  }
};

}  // namespace holdfast
