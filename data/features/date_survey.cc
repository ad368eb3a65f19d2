#include "data/features/date_survey.h"

#include <algorithm>
#include <limits>

#include "data/features/time_steps.h"

namespace holdfast {
namespace {

constexpr double kUneven = std::numeric_limits<double>::infinity();

/// How many days are lacking for even steps. More than there are is as bad as no step at all.
double days_lacking(const std::set<std::chrono::local_days>& days) {
  std::vector<Moment> times;
  times.reserve(days.size());
  for (const std::chrono::local_seconds day : days) {
    const auto seconds = static_cast<double>(day.time_since_epoch().count());
    times.push_back({.instant = seconds, .local = seconds});
  }
  const TimeStep step = usual_step(std::array{RisingTimes(times)}, /*are_dates=*/true);
  double lacking = 0;
  for (std::size_t i = 1; i < times.size(); ++i) {
    lacking += steps_between(times[i - 1], times[i], step).value_or(kUneven) - 1;
  }
  return lacking > static_cast<double>(times.size()) ? kUneven : lacking;
}

}  // namespace

void DateSurvey::note(std::string_view date) {
  const DateReadings readings = orders_.narrow(date);
  if (readings[0] == readings[1] && readings[1] == readings[2]) return;
  for (std::size_t order = 0; order < kDateOrders; ++order) {
    const std::optional<Date>& reading = readings.at(order);
    if (reading) days_.at(order).insert(std::chrono::floor<std::chrono::days>(reading->local));
  }
}

void DateSurvey::merge(const DateSurvey& other) {
  orders_.narrow(other.orders_);
  for (std::size_t order = 0; order < kDateOrders; ++order) {
    days_.at(order).insert(other.days_.at(order).begin(), other.days_.at(order).end());
  }
}

DateOrders DateSurvey::conclude() const {
  if (orders_.is_settled()) return orders_;
  std::array<double, kDateOrders> lacking{};
  for (std::size_t order = 0; order < kDateOrders; ++order) {
    const bool is_open = orders_.allows(static_cast<DateOrder>(order));
    lacking.at(order) = is_open ? days_lacking(days_.at(order)) : kUneven;
  }
  const auto* const best = std::ranges::min_element(lacking);
  if (std::ranges::count(lacking, *best) > 1) return orders_;
  return DateOrders(orders_.names(), static_cast<DateOrder>(best - lacking.data()));
}

DateOrders date_orders_of(const FeatureSpec& feature) {
  return DateOrders(feature.learnt.value_or(Learnt()).names,
                    std::get<NumberFeature>(feature.kind).date_order);
}

}  // namespace holdfast
