#pragma once

#include <chrono>
#include <optional>
#include <span>

#include "core/job/data_spec.h"

// Measures time in steps. A distance is rounded to whole steps, which allows for the lengths of
// months, for daylight saving, and for a clock that wavers.

namespace holdfast {

/// Seconds since 1970, in UTC and by the clock as written. A time that is no date is both.
struct Moment {
  double instant = 0;
  double local = 0;
};

/// The local time, to the second.
std::chrono::local_seconds clock_of(const Moment& time);

using RisingTimes = std::span<const Moment>;

/// The median distance within the series, which other distances need not fit. Its unit is `none` if
/// no series has two times.
TimeStep usual_step(std::span<const RisingTimes> series, bool are_dates);

/// A whole number from 1, or nothing if the times do not fit the step. Neither may be on a day off.
std::optional<double> steps_between(const Moment& earlier, const Moment& later,
                                    const TimeStep& step);

bool is_day_off(const Moment& time, const TimeStep& step);

/// It keeps its offset from UTC. `steps` may be negative.
Moment moved(const Moment& time, double steps, const TimeStep& step);

}  // namespace holdfast
