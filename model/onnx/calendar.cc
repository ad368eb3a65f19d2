#include "model/onnx/calendar.h"

#include <numbers>

namespace holdfast {
namespace {

constexpr double kSecondsInDay = 86'400;
constexpr double kDaysIn400Years = 146'097;
constexpr double kDaysFromMarch0To1970 = 719'468;

/// The leap days in the years from 1 to `year`.
Symbol leap_days(const Symbol& year) { return (year / 4) - (year / 100) + (year / 400); }

/// All its fields count from 0.
struct CivilDate {
  Symbol month;
  Symbol day;
  Symbol day_of_year;
  /// 1 in a leap year, and otherwise 0.
  Symbol leap;
};

/// Howard Hinnant's `civil_from_days`, whose years begin in March so that leap days come last.
CivilDate civil_date(const Symbol& days) {
  const Symbol in_era = (days + kDaysFromMarch0To1970) % kDaysIn400Years;
  const Symbol years = (in_era - (in_era / 1460) + (in_era / 36'524) - (in_era / 146'096)) / 365;
  const Symbol since_march = in_era - (years * 365) - leap_days(years);
  const Symbol months = ((since_march * 5) + 2) / 153;
  // An era later is the same calendar, and has a year before it.
  const Symbol year = years + (months / 10) + 400;
  const Symbol leap = leap_days(year) - leap_days(year - 1);
  return {.month = (months + 2) % 12,
          .day = since_march - (((months * 153) + 2) / 5),
          .day_of_year = where(months < 10, since_march + 59 + leap, since_march - 306),
          .leap = leap};
}

Symbol month_length(const CivilDate& date) {
  const Symbol usual =
      date.month.builder().integers({31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31})[date.month];
  return where(date.month.equals(1), usual + date.leap, usual);
}

Symbol share(const Symbol& part, const auto& whole) {
  return part.cast(OnnxType::float32) / part.like(whole).cast(OnnxType::float32);
}

}  // namespace

Symbol calendar_waves(const Symbol& seconds, std::span<const CalendarPart> parts) {
  const Symbol time = seconds % kSecondsInDay;
  const Symbol days = (seconds - time) / kSecondsInDay;
  const CivilDate date = civil_date(days);
  const auto phase_of = [&](CalendarPart part) {
    switch (part) {
      case CalendarPart::hour:
        return share(time, kSecondsInDay);
      case CalendarPart::weekday:
        return share((days + 3) % 7, 7);  // 1970 began on a Thursday.
      case CalendarPart::day:
        return share(date.day, month_length(date));
      case CalendarPart::month:
        return share(date.month, 12);
      case CalendarPart::decade:
        return share(days % kDaysInDecade, kDaysInDecade);
      case CalendarPart::century:
        return share(days % kDaysInCentury, kDaysInCentury);
      case CalendarPart::day_of_year:
        break;
    }
    return share(date.day_of_year, date.leap + 365);
  };
  std::vector<Symbol> waves;
  for (const CalendarPart part : parts) {
    const Symbol angle = (phase_of(part) * (2 * std::numbers::pi)).unsqueeze(-1);
    waves.insert(waves.end(), {angle.apply("Sin"), angle.apply("Cos")});
  }
  return concat(waves, -1);
}

}  // namespace holdfast
