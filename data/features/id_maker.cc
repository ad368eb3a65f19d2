#include "data/features/id_maker.h"

#include <fmt/format.h>
// A call into the library would take longer than hashing a short text.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/base/hash.h"
#include "core/base/text.h"
#include "data/formats/list_cell.h"
#include "data/formats/numbers.h"

namespace holdfast {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr float kInfinity = std::numeric_limits<float>::infinity();

[[gnu::noinline]] RowId hash_long_text(std::string_view text, std::uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

/// Visits `text` or, with a separator, each piece of it that is not blank.
template <class Visit>
void for_each_piece(std::string_view text, std::string_view separator, const Visit& visit) {
  if (separator.empty()) return visit(text);
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + separator.size()) {
    end = std::min(text.find(separator, at), text.size());
    const std::string_view piece = text.substr(at, end - at);
    const std::size_t first = piece.find_first_not_of(' ');
    if (first == std::string_view::npos) continue;
    visit(piece.substr(first, piece.find_last_not_of(' ') + 1 - first));
  }
}

/// Visits the pieces of the field's texts, or of the items of its list cell if it `reads_lists`.
template <class Visit>
Complaint for_each_text(const Field& field, std::string_view separator, bool reads_lists,
                        const Visit& visit) {
  const std::optional<ListCell> list =
      reads_lists && field.texts.size() == 1
          ? parse_list_cell(field.texts.front(), /*is_expected=*/!separator.empty())
          : std::nullopt;
  if (!list) {
    for (const std::string_view text : field.texts) for_each_piece(text, separator, visit);
    return std::nullopt;
  }
  if (list->is_abridged) {
    return fmt::format(
        "holds {}, which NumPy has cut short with \"...\". Save the column as lists, or as Parquet",
        quoted_excerpt(field.texts.front()));
  }
  for (const std::string& item : list->items) for_each_piece(item, separator, visit);
  return std::nullopt;
}

/// Visits the field's values as numbers, with NaN for an empty text.
template <class Visit>
Complaint for_each_number(const Field& field, std::string_view separator, const Visit& visit) {
  if (field.is_sparse) return "holds indices with values, where plain numbers are needed";
  for (const float number : field.floats) visit(number);
  for (const std::int64_t number : field.integers) visit(static_cast<float>(number));
  Complaint complaint;
  const Complaint of_list = for_each_text(field, separator, true, [&](std::string_view text) {
    const std::optional<float> number = text.empty() ? NAN : parse_cell(text, DecimalMark::point);
    if (number) {
      visit(*number);
    } else if (!complaint) {
      complaint = fmt::format("holds {}, which is not a number", quoted_excerpt(text));
    }
  });
  return of_list ? of_list : complaint;
}

}  // namespace

IdSpace::IdSpace(std::string_view name) : seed_(hash_text(name)) {}

[[gnu::flatten]] RowId IdSpace::of_text(std::string_view text) const {
  // With long texts out of the way, the rest is a few instructions.
  if (text.size() > 16) return hash_long_text(text, seed_);
  return XXH3_64bits_withSeed(text.data(), text.size(), seed_);
}

RowId IdSpace::of_integer(std::int64_t number) const {
  const fmt::format_int digits(number);
  return of_text({digits.data(), digits.size()});
}

RowId IdSpace::of_index(std::uint64_t index) const {
  const fmt::format_int digits(index);
  return of_text({digits.data(), digits.size()});
}

RowId IdSpace::of_interval(float low, float high) const {
  const auto bytes = std::bit_cast<std::array<char, 2 * sizeof(float)>>(std::array{low, high});
  return of_text({bytes.data(), bytes.size()});
}

RowId IdSpace::of_combination(std::span<const RowId> parts) const {
  return of_text({reinterpret_cast<const char*>(parts.data()), parts.size_bytes()});
}

IdMaker::IdMaker(const IdSource& source, const FeatureSpec& feature)
    : feature_(feature.name),
      separator_(source.separator),
      exact_spelling_(std::get<IdFeature>(feature.kind).exact_spelling),
      space_(source.space),
      boundaries_(source.boundaries.begin(), source.boundaries.end()) {
  if (boundaries_.empty()) return;
  float low = -kInfinity;
  for (const float high : boundaries_) {
    intervals_.push_back(space_.of_interval(low, high));
    low = high;
  }
  intervals_.push_back(space_.of_interval(low, kInfinity));
}

IdValue IdMaker::of_text(std::string_view text) const {
  std::string scratch;
  if (!text.empty() && !takes_as_is(text)) text = canonical_spelling(text, scratch);
  return text.empty() ? IdValue{.is_absent = true} : IdValue{space_.of_text(text)};
}

std::optional<RowId> IdMaker::of_lone_text(std::string_view text) const {
  if (text.find('[') != std::string_view::npos) return std::nullopt;
  const IdValue value = of_text(text);
  return value.is_absent ? std::nullopt : std::optional(value.id);
}

template <class Real>
Complaint IdMaker::make_of_reals(const std::vector<Real>& numbers,
                                 std::vector<IdValue>& values) const {
  // From 2^kBits on, several whole numbers become the same `Real`.
  constexpr int kBits = std::numeric_limits<Real>::digits;
  for (const Real number : numbers) {
    const bool is_whole = number == std::trunc(number);
    if (std::isnan(number)) {
      values.push_back({.is_absent = true});
    } else if (is_whole && std::abs(number) < static_cast<Real>(1ULL << kBits)) {
      values.push_back({space_.of_integer(static_cast<std::int64_t>(number))});
    } else if (!is_whole && !exact_spelling_) {
      values.push_back(of_text(fmt::to_string(number)));
    } else {
      return fmt::format(
          "holds the float {}, but features.{} makes ids only of floats that are {}below 2^{}. "
          "Store ids as integers or text, or set boundaries",
          number, feature_, exact_spelling_ ? "whole and " : "", kBits);
    }
  }
  return std::nullopt;
}

Complaint IdMaker::make(const Field& field, std::vector<IdValue>& values) const {
  if (!boundaries_.empty()) return make_intervals(field, values);
  if (field.is_sparse) {
    for (std::size_t i = 0; i < field.indices.size(); ++i) {
      if (!std::isfinite(field.floats[i])) {
        return fmt::format("has the value {} at the index {}", field.floats[i], field.indices[i]);
      }
      values.push_back({.id = space_.of_index(field.indices[i]), .weight = field.floats[i]});
    }
    return std::nullopt;
  }
  if (field.type == Field::Type::id) values.push_back({field.id});
  if (field.type == Field::Type::floats) return make_of_reals(field.floats, values);
  if (field.type == Field::Type::doubles) return make_of_reals(field.doubles, values);
  for (const std::int64_t number : field.integers) values.push_back({space_.of_integer(number)});
  return for_each_text(field, separator_, !exact_spelling_,
                       [&](std::string_view text) { values.push_back(of_text(text)); });
}

std::vector<std::string> IdMaker::texts_of(const Field& field) const {
  std::vector<std::string> texts;
  const auto add = [&](const auto& value) { texts.push_back(fmt::to_string(value)); };
  if (field.is_sparse) {
    std::ranges::for_each(field.indices, add);
    return texts;
  }
  std::ranges::for_each(field.floats, add);
  std::ranges::for_each(field.doubles, add);
  std::ranges::for_each(field.integers, add);
  for_each_text(field, separator_, !exact_spelling_ || !boundaries_.empty(), add);
  return texts;
}

Complaint IdMaker::make_intervals(const Field& field, std::vector<IdValue>& values) const {
  return for_each_number(field, separator_, [&](float number) {
    const auto interval = std::ranges::upper_bound(boundaries_, number) - boundaries_.begin();
    values.push_back({.id = intervals_[interval], .is_absent = std::isnan(number)});
  });
}

Complaint weigh(const Field& weights, std::string_view separator, std::span<IdValue> values) {
  std::size_t count = 0;
  Complaint complaint = for_each_number(weights, separator, [&](float weight) {
    if (count < values.size()) values[count].weight *= weight;
    ++count;
  });
  if (complaint) return complaint;
  if (count != values.size()) {
    return fmt::format("has {} for {}", counted(count, "weight"), counted(values.size(), "value"));
  }
  const auto is_sound = [](const IdValue& value) {
    return value.is_absent || std::isfinite(value.weight);
  };
  if (!std::ranges::all_of(values, is_sound)) return "has a weight that is not a finite number";
  return std::nullopt;
}

}  // namespace holdfast
