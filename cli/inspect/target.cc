#include "cli/inspect/target.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cli/inspect/names.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "data/features/packer.h"
#include "data/formats/encoding.h"
#include "data/formats/table_layout.h"

namespace holdfast {
namespace {

using Kind = KeyProfile::Kind;
using Texts = std::vector<std::string>;

constexpr std::uint64_t kFewestRows = 10;
/// Whole numbers of more values than this are a quantity, unless their name says otherwise.
constexpr std::size_t kMostUnnamedClasses = 12;

[[noreturn]] void refuse_target(const KeyProfile& profile, std::string_view complaint) {
  throw InputError(fmt::format("--target {} {}", quoted_excerpt(profile.key.name), complaint));
}

/// Among texts fewer words stand for no value than among numbers: "none" and "-" may be classes.
bool is_missing_class(const KeyProfile& profile, const std::string& text) {
  constexpr std::array<std::string_view, 7> kWords{"?", "na", "n/a", "#n/a", "null", "\\n", "nan"};
  const auto is_region = [](const std::string& code) {
    return code.size() == 2 &&
           std::ranges::all_of(code, [](char c) { return c >= 'A' && c <= 'Z'; });
  };
  if (std::ranges::all_of(profile.distinct, is_region)) return false;  // NA beside EU.
  return text.empty() || std::ranges::count(kWords, loose_name(text)) > 0;
}

/// The spellings in groups that `key_of` takes for the same.
template <class KeyOf>
std::vector<Texts> grouped(const Texts& spellings, KeyOf key_of) {
  std::map<decltype(key_of(spellings.front())), Texts> groups;
  for (const std::string& text : spellings) groups[key_of(text)].push_back(text);
  std::vector<Texts> result;
  result.reserve(groups.size());
  for (auto& [key, texts] : groups) result.push_back(std::move(texts));
  return result;
}

/// The spellings of each class. "1" and "1.0" are one. So are "yes", "Yes" and "yes.", if that
/// leaves two classes: among more, "a" and "A" may well differ.
std::vector<Texts> classes_among(const Texts& spellings) {
  const auto is_number = [](const std::string& text) { return parse_real(text).has_value(); };
  if (std::ranges::all_of(spellings, is_number)) {
    return grouped(spellings, [](const std::string& text) { return *parse_real(text); });
  }
  std::vector<Texts> alike = grouped(spellings, [](std::string text) {
    text = canonical_spelling(text);
    if (text.ends_with('.')) text.pop_back();
    for (char& letter : text) {
      if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    }
    return text;
  });
  if (alike.size() == 2) return alike;
  return grouped(spellings, [](const std::string& text) { return canonical_spelling(text); });
}

bool suggests_classes(const KeyProfile& profile, std::size_t values) {
  if (values == 2 || !profile.is_numeric()) return true;
  if (profile.kind() != Kind::integers || profile.records_per_value() < 5) return false;
  if (is_named_like_class(profile.key.name) || profile.has_leading_zeros) return true;
  return values <= kMostUnnamedClasses && !is_named_like_quantity(profile.key.name);
}

void require_learnable_classes(const KeyProfile& profile, std::size_t count) {
  const bool is_full = profile.distinct.size() == KeyProfile::kMostDistinct;
  if (count > 2 && (is_full || profile.records_per_value() < 2)) {
    refuse_target(profile,
                  fmt::format("has {}{} different values in {}, too many for classes: name a "
                              "column of numbers, or of values that come back",
                              with_commas(count), is_full ? " or more" : "",
                              counted(profile.records, "row")));
  }
  for (const std::string& text : profile.distinct) {
    if (text.size() < KeyProfile::kMostKeptBytes) continue;
    refuse_target(profile, fmt::format("holds {}, which is too long for the name of a class",
                                       quoted_excerpt(text)));
  }
}

void require_numbers(const KeyProfile& profile) {
  const bool has_few_words = profile.odd_words.size() <= KeyProfile::kMostOddWords;
  if (profile.is_numeric() && profile.formatted_numbers == 0 && has_few_words) return;
  const auto& words = profile.odd_words.empty() ? profile.distinct : profile.odd_words;
  const std::string& word =
      profile.formatted_numbers > 0 ? profile.first_formatted : *words.begin();
  refuse_target(profile, fmt::format("holds {}, which {}", quoted_excerpt(word),
                                     why_not_a_number(word, profile.style)));
}

}  // namespace

bool TargetPlan::is_class(const std::string& text) const {
  return spellings.contains(text) || std::ranges::count(classes, text) > 0;
}

std::size_t find_target(std::span<const KeyProfile> profiles, const std::string& name) {
  Texts names;
  for (const KeyProfile& profile : profiles) names.push_back(profile.key.name);
  if (names.empty()) throw InputError("the data has no columns");
  auto found = std::ranges::find(names, name);
  if (found == names.end()) found = std::ranges::find(names, loose_name(name), loose_name);
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  const bool has_no_header = names.back() == fmt::format("{}{}", kNumberedColumn, names.size());
  throw InputError(fmt::format(
      "--target {} is no column; {}", quoted_excerpt(name),
      has_no_header ? fmt::format("the file has no header, so they are {} to {} unless --set "
                                  "'data.columns=[...]' names them",
                                  names.front(), names.back())
                    : "the nearest is " + quoted_excerpt(nearest(name, names).value_or(""))));
}

TargetPlan plan_target(const KeyProfile& profile, std::optional<TaskKind> task) {
  const std::optional<std::string> column = name_in_job(profile.key.name);
  if (!column) refuse_target(profile, "has a name that a job file cannot spell: rename the column");
  if (profile.kind() == Kind::empty) refuse_target(profile, "is empty in every row");
  if (!profile.is_scalar() || !(profile.is_numeric() || profile.kind() == Kind::text)) {
    refuse_target(profile, "does not hold one number or one text in each record");
  }

  // Among a few numbers a word is one more class, as "3+" is. Among many it is a gap or a mistake.
  const std::size_t count = profile.distinct.size();
  const bool are_amounts =
      count > kMostUnnamedClasses &&
      (profile.is_numeric() || 2 * (profile.numbers + profile.formatted_numbers) > profile.records);
  const bool are_numbers = are_amounts || (profile.is_numeric() && profile.odd_words.empty());
  TargetPlan target{.column = *column, .rows_without_value = profile.absent + profile.not_finite};
  Texts values;
  for (const std::string& text : profile.distinct) {
    const bool is_missing = are_numbers ? profile.placeholder_words.contains(text) || text == "nan"
                                        : is_missing_class(profile, text);
    (is_missing ? target.missing : values).push_back(text);
  }
  const std::vector<Texts> classes = classes_among(values);
  if (classes.empty()) refuse_target(profile, "has no value in any row");
  if (classes.size() == 1) {
    refuse_target(profile, fmt::format("is {} in every row that has a value, so there is nothing "
                                       "to learn",
                                       quoted_excerpt(values.front())));
  }
  const std::uint64_t rows = profile.records - profile.missing();
  if (rows < kFewestRows) {
    refuse_target(profile, fmt::format("has a value in {}, and training with a holdout needs {}",
                                       counted(rows, "row"), kFewestRows));
  }

  const bool are_classes = task ? *task == TaskKind::classification
                                : !are_numbers || (suggests_classes(profile, classes.size()) &&
                                                   (profile.is_numeric() || !are_amounts));
  target.is_task_guessed = !task && are_numbers && profile.kind() == Kind::integers &&
                           classes.size() > 2 && (are_classes || profile.records_per_value() >= 20);
  if (!are_classes) {
    require_numbers(profile);
    target.is_skewed = profile.least > 0 && profile.skewness() > kLongTail;
    target.missing.assign(profile.placeholder_words.begin(), profile.placeholder_words.end());
    target.missing.insert(target.missing.end(), profile.odd_words.begin(), profile.odd_words.end());
    return target;
  }
  require_learnable_classes(profile, classes.size());
  for (const Texts& spellings : classes) {
    if (values.size() > classes.size()) {
      for (const std::string& text : spellings) target.spellings[text] = target.classes.size();
    }
    target.classes.push_back(spellings.front());
  }
  return target;
}

}  // namespace holdfast
