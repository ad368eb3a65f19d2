#pragma once

#include <array>
#include <chrono>
#include <set>
#include <string_view>

#include "data/features/dates.h"

namespace holdfast {

/// Finds out how the dates of a column are written. An order is ruled out by a date that is
/// impossible in it, and otherwise by another order that puts the days at more even steps.
class DateSurvey {
 public:
  DateSurvey() = default;
  explicit DateSurvey(DateOrders known) : orders_(known) {}

  void note(std::string_view date);
  void merge(const DateSurvey& other);
  DateOrders conclude() const;

 private:
  DateOrders orders_;
  /// For each order, the days that depend on it.
  std::array<std::set<std::chrono::local_days>, kDateOrders> days_;
};

/// What the job says of a calendar feature's dates, and what has been learnt of them.
DateOrders date_orders_of(const FeatureSpec& feature);

}  // namespace holdfast
