#include "cli/inspect/columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/inspect/names.h"
#include "core/base/error.h"
#include "data/formats/list_cell.h"
#include "data/formats/table_layout.h"

namespace holdfast {
namespace {

using Kind = KeyProfile::Kind;
using Use = ColumnPlan::Use;

constexpr std::size_t kMostCategories = 100;
/// Among so few values a word is one more category, as "3+" is, rather than a gap.
constexpr std::size_t kFewValues = 12;
/// With this many rows for each value, a model can learn each on its own.
constexpr double kRowsToLearnValue = 30;
constexpr std::uint64_t kWidestDenseRecord = 1000;

ColumnPlan used_as(ColumnPlan plan, Use use) {
  plan.use = use;
  return plan;
}

ColumnPlan unused(ColumnPlan plan, std::string reason) {
  plan.reason = std::move(reason);
  return plan;
}

ColumnPlan naming_rows(ColumnPlan plan, std::string reason) {
  plan.use = Use::row_name;
  plan.reason = std::move(reason);
  return plan;
}

/// Whole numbers that count the rows, or are as long as account numbers.
bool numbers_its_rows(const KeyProfile& profile, bool is_first) {
  constexpr double kLongNumber = 1e8;
  if (profile.kind() != Kind::integers || profile.records_per_value() > 1) return false;
  if (is_named_like_quantity(profile.key.name) || is_named_like_measure(profile.key.name)) {
    return false;
  }
  return (is_first && profile.is_rising) ||
         profile.most - profile.least < 1.5 * static_cast<double>(profile.numbers) ||
         (profile.least >= kLongNumber && profile.most < 10 * profile.least);
}

/// Any number of nine or ten digits is a time since 1970, so it takes a name to make it one.
bool suits_calendar(const KeyProfile& profile) {
  const bool are_days = profile.least >= 19'000'101 && profile.most < 21'000'000;
  return profile.holds_dates() &&
         (!profile.is_numeric() || are_days || is_named_like_date(profile.key.name));
}

/// Such as "01/02/03", in a column that does not settle which part is the day.
bool holds_ambiguous_dates(const KeyProfile& profile) {
  const DateOrders day_first(std::vector<std::string>{"day_first"});
  return !profile.is_numeric() && std::ranges::all_of(profile.distinct, [&](const auto& text) {
    return std::holds_alternative<Date>(day_first.read(text));
  });
}

ColumnPlan plan_several_values(ColumnPlan plan) {
  const KeyProfile& profile = *plan.profile;
  if (profile.is_sparse) {
    return used_as(std::move(plan),
                   profile.highest_index < kWidestDenseRecord ? Use::array : Use::id);
  }
  if (profile.kind() == Kind::text ||
      (profile.kind() == Kind::integers && is_named_like_id(profile.key.name))) {
    return used_as(std::move(plan), Use::id);
  }
  if (profile.fewest_values == profile.most_values) return used_as(std::move(plan), Use::array);
  return unused(std::move(plan), "holds lists of uneven length");
}

/// A list with fractions is more likely a vector.
bool is_list_of_codes(const std::string& text) {
  const bool has_quotes = text.find_first_of("'\"") != text.npos;
  return text.find('|') != text.npos ||
         ((has_quotes || text.find('.') == text.npos) && parse_list_cell(text, false));
}

ColumnPlan plan_codes(ColumnPlan plan) {
  const KeyProfile& profile = *plan.profile;
  const std::size_t count = profile.distinct.size();
  const auto lists =
      static_cast<std::size_t>(std::ranges::count_if(profile.distinct, is_list_of_codes));
  if (2 * lists > count && count > kFewValues) return used_as(std::move(plan), Use::list);
  const bool are_amounts = profile.formatted_numbers > 0 && count > kMostCategories &&
                           2 * (profile.numbers + profile.formatted_numbers) > profile.records;
  if (are_amounts || (!profile.values_recur() && 2 * profile.formatted_numbers > profile.records)) {
    return unused(std::move(plan),
                  fmt::format("holds {}, which {}", quoted_excerpt(profile.first_formatted),
                              why_not_a_number(profile.first_formatted, profile.style)));
  }
  if (!profile.values_recur()) {
    return naming_rows(std::move(plan), "has another value in nearly every row");
  }
  const bool are_few =
      count <= kFewValues || (count <= kMostCategories && profile.records_per_value() >= 10);
  return used_as(std::move(plan), are_few ? Use::category : Use::id);
}

ColumnPlan plan_number(ColumnPlan plan) {
  const KeyProfile& profile = *plan.profile;
  if (!(profile.least < profile.most) && profile.missing() == 0) {
    return unused(std::move(plan), "is the same in every row");
  }
  const std::size_t values = profile.distinct.size() - plan.missing.size();
  const std::uint64_t gaps = profile.records - profile.numbers + profile.not_finite;
  plan.use = values > 2 && std::abs(profile.skewness()) > kLongTail ? Use::skewed : Use::number;
  plan.is_category_too = profile.kind() == Kind::integers && values > 2 &&
                         profile.records_per_value() >= kRowsToLearnValue &&
                         std::max(-profile.least, profile.most) < 0x1p24;
  plan.has_telling_gaps = !plan.is_category_too && 50 * gaps >= profile.records;
  return plan;
}

}  // namespace

ColumnPlan plan_column(const KeyProfile& profile, bool is_first, const TargetPlan& target) {
  const std::optional<std::string> name = name_in_job(profile.key.name);
  ColumnPlan plan{.profile = &profile, .name = name.value_or("")};
  if (!name) return unused(plan, "has a name that a job file cannot spell");
  if (loose_name(*name) == loose_name(target.column)) return unused(plan, "has the target's name");
  if (profile.kind() == Kind::empty) return unused(plan, "is empty");
  if (profile.kind() == Kind::image || profile.kind() == Kind::bytes) {
    return unused(plan, profile.kind() == Kind::image ? "holds images" : "holds bytes");
  }
  if (!profile.is_scalar()) return plan_several_values(plan);
  if (profile.distinct.size() == 1 && profile.absent == 0) {
    return unused(plan, "is the same in every row");
  }
  if (profile.key.use == Key::Use::text) return naming_rows(plan, "names a file");
  if (is_named_like_index(*name)) return naming_rows(plan, "is a data frame's index");

  const bool is_date = suits_calendar(profile);
  if (!is_date && holds_ambiguous_dates(profile)) {
    return unused(plan, "holds dates that can be read in two ways: set data.date_order");
  }
  const bool is_code =
      profile.kind() == Kind::integers && (is_named_like_id(*name) || profile.has_leading_zeros);
  // Words that stand for gaps may be many, as "unknown" is, if they are few in kind.
  const bool are_words_gaps =
      profile.odd_words.empty() ||
      (profile.odd_words.size() <= KeyProfile::kMostOddWords && profile.formatted_numbers == 0 &&
       profile.distinct.size() > kFewValues + profile.odd_words.size());
  if (!is_date && (is_code || profile.numbers == 0 || !are_words_gaps)) return plan_codes(plan);
  if (!is_date && numbers_its_rows(profile, is_first)) {
    return naming_rows(plan, "seems to number the rows");
  }

  std::vector<std::string> missing(profile.placeholder_words.begin(),
                                   profile.placeholder_words.end());
  if (!is_date) missing.insert(missing.end(), profile.odd_words.begin(), profile.odd_words.end());
  // `data.missing` holds for every column, and would take a class from the target.
  for (const std::string& word : missing) {
    if (!target.is_class(word)) continue;
    return unused(plan, fmt::format("has {} for its gaps, which is a class of the target: leave "
                                    "those cells empty",
                                    quoted_excerpt(word)));
  }
  plan.missing = std::move(missing);
  return is_date ? used_as(plan, Use::date) : plan_number(plan);
}

void CopyFinder::add(const Field& column, const Field& target) {
  if (is_refuted_ || target.size() == 0) return;
  const std::size_t from = std::hash<std::string>()(lone_text(column));
  const std::size_t to = std::hash<std::string>()(lone_text(target));
  const auto forward = forward_.find(from);
  const auto backward = backward_.find(to);
  if (forward == forward_.end() && backward == backward_.end()) {
    confirmations_ += from == to ? 1 : 0;
    if (forward_.size() == KeyProfile::kMostDistinct) return;
    forward_.emplace(from, to);
    backward_.emplace(to, from);
  } else if (forward != forward_.end() && forward->second == to) {
    ++confirmations_;
  } else {
    is_refuted_ = true;
  }
}

bool CopyFinder::is_copy() const {
  constexpr std::uint64_t kBeyondChance = 30;
  return !is_refuted_ && confirmations_ >= kBeyondChance;
}

}  // namespace holdfast
