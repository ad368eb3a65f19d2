#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/provider/segment.h"

namespace holdfast {

/// The arrivals that are not segments yet. It decides which comes next from the storage's own
/// times, so the order is the same however late or seldom the job has looked.
///
/// What was there when the job began goes by name. The rest goes in the order of arrival, and by
/// name within a burst: that is, within half the settling time of the earliest.
class ArrivalQueue {
 public:
  /// `began` is in seconds since 1970.
  ArrivalQueue(Duration settle, double began) : settle_(settle), began_(began) {}

  /// Takes in the arrivals of a scan that ran from `from` to `to`, in the order of their names.
  void see(std::vector<Arrival> arrivals, Instant from, Instant to);
  /// Null if there is none, or it has yet to stay as it is for the settling time.
  const Arrival* next() const;
  void remove(std::uint64_t id);
  /// Lets the others pass until it changes, or a scan begins at `until` or later.
  void set_aside(std::uint64_t id, Instant until = Instant::max());

  /// Whether another scan soon would tell anything, though nothing new arrives.
  bool is_settling() const;
  /// These two leave out what is set aside.
  std::size_t size() const;
  std::optional<double> earliest() const;

 private:
  struct Entry {
    Arrival arrival;
    Instant unchanged_since;
    bool is_settled = false;
    std::optional<Instant> aside_until;
  };

  Duration settle_;
  double began_;
  std::vector<Entry> entries_;
};

}  // namespace holdfast
