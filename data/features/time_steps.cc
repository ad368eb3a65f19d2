#include "data/features/time_steps.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <set>

#include "data/features/packer.h"

namespace holdfast {
namespace {

namespace chrono = std::chrono;

constexpr double kDaySeconds = chrono::seconds(chrono::days(1)).count();
constexpr double kMonthSeconds = chrono::seconds(chrono::months(1)).count();
constexpr double kClockChange = chrono::seconds(chrono::hours(1)).count();
constexpr int kWeekdays = 7;
/// 1970 began on a Thursday.
constexpr double kFirstMonday = -3;

double day_of(const Moment& time) { return std::floor(time.local / kDaySeconds); }
double week_of(double day) { return std::floor((day - kFirstMonday) / kWeekdays); }
Weekday weekday_of(double day) {
  return static_cast<Weekday>(std::lround(day - kFirstMonday - (kWeekdays * week_of(day))));
}

double days_on(const TimeStep& step) {
  return kWeekdays - static_cast<double>(step.days_off.size());
}

/// Numbers the days that are not off.
double working_day_of(double day, const TimeStep& step) {
  const Weekday weekday = weekday_of(day);
  const auto off = std::ranges::count_if(step.days_off, [&](Weekday one) { return one < weekday; });
  return (week_of(day) * days_on(step)) + static_cast<double>(static_cast<int>(weekday) - off);
}

double day_of_working_day(double working_day, const TimeStep& step) {
  const double week = std::floor(working_day / days_on(step));
  double day = kFirstMonday + (kWeekdays * week);
  while (working_day_of(day + 1, step) <= working_day) ++day;
  return day;
}

/// The weekdays without a time, if each of the others has times in two weeks.
std::vector<Weekday> find_days_off(std::span<const RisingTimes> series) {
  std::array<std::set<double>, kWeekdays> days;
  for (const RisingTimes times : series) {
    for (const Moment& time : times) {
      std::set<double>& seen = days.at(static_cast<std::size_t>(weekday_of(day_of(time))));
      if (seen.size() < 2) seen.insert(day_of(time));
    }
  }
  std::vector<Weekday> off;
  for (std::size_t weekday = 0; weekday < days.size(); ++weekday) {
    if (days.at(weekday).size() == 1) return {};
    if (days.at(weekday).empty()) off.push_back(static_cast<Weekday>(weekday));
  }
  return off;
}

/// Differences of fractions carry rounding errors, and those of a wavering clock noise.
double tidied(double distance) {
  if (distance == std::round(distance)) return distance;
  return parse_real(fmt::format("{:.3g}", distance)).value_or(distance);
}

double moved_by_months(double local, int months) {
  const chrono::sys_days day(chrono::days(std::llround(std::floor(local / kDaySeconds))));
  const chrono::year_month_day from(day);
  const chrono::year_month month = (from.year() / from.month()) + chrono::months(months);
  const chrono::day last = (month / chrono::last).day();
  const bool ends_month = from == from.year() / from.month() / chrono::last;
  const chrono::sys_days to = month / (ends_month ? last : std::min(from.day(), last));
  return local + (kDaySeconds * static_cast<double>((to - day).count()));
}

}  // namespace

chrono::local_seconds clock_of(const Moment& time) {
  return chrono::local_seconds(chrono::seconds(std::llround(std::floor(time.local))));
}

TimeStep usual_step(std::span<const RisingTimes> series, bool are_dates) {
  std::vector<double> distances;
  for (const RisingTimes times : series) {
    for (std::size_t i = 1; i < times.size(); ++i) {
      distances.push_back(times[i].instant - times[i - 1].instant);
    }
  }
  if (distances.empty()) return {};
  const auto middle = distances.begin() + ((std::ssize(distances) - 1) / 2);
  std::ranges::nth_element(distances, middle);
  const double median = tidied(*middle);
  if (!are_dates) return {.unit = TimeStep::Unit::number, .size = median};

  // Four weeks are nearly a month, but never vary by more than a change of the clocks.
  const double months = std::round(median / kMonthSeconds);
  const bool varies = std::ranges::any_of(distances, [&](double distance) {
    return std::abs(std::remainder(distance, median)) > kClockChange;
  });
  if (months > 0 && varies && std::abs(median - (months * kMonthSeconds)) < 3 * kDaySeconds) {
    return {.unit = TimeStep::Unit::months, .size = months};
  }
  TimeStep step{.unit = TimeStep::Unit::seconds, .size = median};
  if (median <= kDaySeconds) step.days_off = find_days_off(series);
  return step;
}

std::optional<double> steps_between(const Moment& earlier, const Moment& later,
                                    const TimeStep& step) {
  constexpr double kLeeway = 0.25;
  constexpr double kMostSteps = 1e15;
  double distance = later.instant - earlier.instant;
  if (!step.days_off.empty()) {
    const auto days_off_before = [&](double day) { return day - working_day_of(day, step); };
    distance -= kDaySeconds * (days_off_before(day_of(later)) - days_off_before(day_of(earlier)));
  }
  const double steps =
      distance / step.size / (step.unit == TimeStep::Unit::months ? kMonthSeconds : 1);
  // After a gap, a clock may have been started afresh.
  if (steps >= 2 - kLeeway) return std::round(std::min(steps, kMostSteps));
  return std::abs(steps - 1) <= kLeeway ? std::optional(1.0) : std::nullopt;
}

bool is_day_off(const Moment& time, const TimeStep& step) {
  return !step.days_off.empty() && std::ranges::count(step.days_off, weekday_of(day_of(time))) > 0;
}

Moment moved(const Moment& time, double steps, const TimeStep& step) {
  double local = time.local + (steps * step.size);
  if (step.unit == TimeStep::Unit::months) {
    local = moved_by_months(time.local, static_cast<int>(steps * step.size));
  } else if (!step.days_off.empty()) {
    const double day = day_of({.local = local});
    const double working_day = working_day_of(day_of(time), step) + (day - day_of(time));
    local += kDaySeconds * (day_of_working_day(working_day, step) - day);
  }
  return {.instant = time.instant + (local - time.local), .local = local};
}

}  // namespace holdfast
