#include "data/features/calendar_packer.h"

#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "core/base/text.h"
#include "core/job/value.h"
#include "data/features/date_survey.h"

namespace holdfast {
namespace {

namespace chrono = std::chrono;

/// A whole number at the start of the part's cycle, and one more at its end.
double phase_of(CalendarPart part, chrono::local_seconds time) {
  const chrono::local_days day = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date(day);
  switch (part) {
    case CalendarPart::hour:
      return chrono::duration<double>(time - day) / chrono::days(1);
    case CalendarPart::weekday:
      return (chrono::weekday(day).iso_encoding() - 1) / 7.0;
    case CalendarPart::day:
      return (static_cast<unsigned>(date.day()) - 1.0) /
             static_cast<unsigned>((date.year() / date.month() / chrono::last).day());
    case CalendarPart::month:
      return (static_cast<unsigned>(date.month()) - 1) / 12.0;
    case CalendarPart::decade:
      return static_cast<double>(day.time_since_epoch().count()) / kDaysInDecade;
    case CalendarPart::century:
      return static_cast<double>(day.time_since_epoch().count()) / kDaysInCentury;
    case CalendarPart::day_of_year:
      break;
  }
  const chrono::days passed = day - chrono::local_days(date.year() / chrono::January / 1);
  return static_cast<double>(passed.count()) / (date.year().is_leap() ? 366 : 365);
}

class CalendarPacker final : public Packer {
 public:
  explicit CalendarPacker(const FeatureSpec& feature)
      : feature_(feature),
        parts_(std::get<NumberFeature>(feature.kind).calendar),
        orders_(date_orders_of(feature)) {}

  std::optional<Flaw> pack(std::span<const Field> fields, Words& words) const override {
    if (fields.front().size() > 1) {
      return Flaw{0, fmt::format("has {}, but features.{} is one date",
                                 counted(fields.front().size(), "value"), feature_.name)};
    }
    const std::optional<std::string> text = class_text(fields.front());
    if (!text) {
      if (feature_.on_missing.action != OnMissing::Action::fill) return Flaw{};
      words.insert(words.end(), 2 * parts_.size(), static_cast<float>(feature_.on_missing.value));
      return std::nullopt;
    }
    const std::variant<Date, std::string> date = orders_.read(*text);
    if (const auto* complaint = std::get_if<std::string>(&date)) {
      return Flaw{0, fmt::format("is {}, which {}", in_quotes(*text), *complaint)};
    }
    for (const CalendarPart part : parts_) {
      const double angle = 2 * std::numbers::pi * phase_of(part, std::get<Date>(date).local);
      words.push_back(static_cast<float>(std::sin(angle)));
      words.push_back(static_cast<float>(std::cos(angle)));
    }
    return std::nullopt;
  }

 private:
  const FeatureSpec& feature_;
  std::span<const CalendarPart> parts_;
  DateOrders orders_;
};

}  // namespace

std::unique_ptr<Packer> make_calendar_packer(const FeatureSpec& feature) {
  return std::make_unique<CalendarPacker>(feature);
}

}  // namespace holdfast
