#include "core/job/time_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/job/ranges.h"
#include "core/job/table.h"

namespace holdfast {
namespace {

struct TimeUnit {
  std::string_view name;
  TimeStep::Unit unit;
  double size;
};

/// From the longest down.
constexpr std::array kTimeUnits{
    TimeUnit{"year", TimeStep::Unit::months, 12},
    TimeUnit{"month", TimeStep::Unit::months, 1},
    TimeUnit{"week", TimeStep::Unit::seconds, 604'800},
    TimeUnit{"day", TimeStep::Unit::seconds, 86'400},
    TimeUnit{"hour", TimeStep::Unit::seconds, 3600},
    TimeUnit{"minute", TimeStep::Unit::seconds, 60},
    TimeUnit{"second", TimeStep::Unit::seconds, 1},
};
constexpr auto kWeekdayNames =
    words("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday");

std::optional<TimeStep> step_in(std::string_view text) {
  double count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  std::string_view name(end, text.end());
  if (name.starts_with(' ')) name.remove_prefix(1);
  if (name.ends_with('s')) name.remove_suffix(1);
  const auto* const unit = std::ranges::find(kTimeUnits, name, &TimeUnit::name);
  if (error != std::errc() || unit == kTimeUnits.end()) return std::nullopt;
  const double size = count * unit->size;
  const bool splits_month = unit->unit == TimeStep::Unit::months && size != std::round(size);
  if (!std::isfinite(size) || size <= 0 || splits_month) return std::nullopt;
  return TimeStep{.unit = unit->unit, .size = size};
}

/// Without the days off.
std::string length_of(const TimeStep& step) {
  for (const auto& [name, unit, size] : kTimeUnits) {
    if (unit != step.unit || (size > 1 && std::fmod(step.size, size) != 0)) continue;
    return fmt::format("{} {}{}", step.size / size, name, step.size == size ? "" : "s");
  }
  return step.unit == TimeStep::Unit::none ? "none" : fmt::to_string(step.size);
}

struct StepLengthForm {
  static void read(const Value& value, TimeStep& field) {
    if (value.is_number()) {
      field.unit = TimeStep::Unit::number;
      return form::Real{.least = 0, .most = std::numeric_limits<double>::max(), .open_below = true}
          .read(value, field.size);
    }
    const std::optional<TimeStep> step = value.text == "none" ? TimeStep{} : step_in(value.text);
    if (!step)
      refuse_as_not(value, R"(a time such as "15 minutes" or "1 month", a number, or "none")");
    field = *step;
  }

  static Value write(const TimeStep& field) {
    return field.unit == TimeStep::Unit::number ? form::Real::write(field.size)
                                                : form::Name::write(length_of(field));
  }
};

void describe_step(Table& table, TimeStep& step) {
  table.required("every", step, StepLengthForm{});
  table.optional("except", step.days_off, form::ListOf<form::Choice>{{kWeekdayNames}});
}

}  // namespace

void TimeStepForm::read(const Value& value, TimeStep& field) {
  if (value.type != Value::Type::table) return StepLengthForm::read(value, field);
  form::TableOf<TimeStep>{describe_step}.read(value, field);
  std::vector<Weekday>& off = field.days_off;
  if (off.empty()) return;
  if (field.unit != TimeStep::Unit::seconds || field.size > step_in("1 day").value().size) {
    refuse(value.at("except"), "applies only to steps of a day or less");
  }
  std::ranges::sort(off);
  off.erase(std::unique(off.begin(), off.end()), off.end());
  if (off.size() == kWeekdayNames.size()) refuse(value.at("except"), "leaves no day");
}

Value TimeStepForm::write(const TimeStep& field) {
  return field.days_off.empty() ? StepLengthForm::write(field)
                                : form::TableOf<TimeStep>{describe_step}.write(field);
}

std::string to_string(const TimeStep& step) {
  std::string text = length_of(step);
  for (const Weekday day : step.days_off) {
    text += day == step.days_off.front() ? " except on " : " and ";
    text += kWeekdayNames.at(static_cast<std::size_t>(day));
  }
  return text;
}

}  // namespace holdfast
