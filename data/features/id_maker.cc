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
#include "data/formats/numbers.h"

namespace holdfast {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// From here on several whole numbers become the same float.
constexpr float kFirstInexact = 0x1p24F;

[[gnu::noinline]] RowId hash_long_text(std::string_view text, std::uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

/// Visits each text of the field or, with a separator, each piece that is not blank.
template <class Visit>
void for_each_text(const Field& field, std::string_view separator, const Visit& visit) {
  for (const std::string_view text : field.texts) {
    if (separator.empty()) {
      visit(text);
      continue;
    }
    for (std::size_t at = 0, end = 0; at < text.size(); at = end + separator.size()) {
      end = std::min(text.find(separator, at), text.size());
      const std::string_view piece = text.substr(at, end - at);
      const std::size_t first = piece.find_first_not_of(' ');
      if (first == std::string_view::npos) continue;
      visit(piece.substr(first, piece.find_last_not_of(' ') + 1 - first));
    }
  }
}

/// Visits the field's values as numbers, with NaN for an empty text.
template <class Visit>
Complaint for_each_number(const Field& field, std::string_view separator, const Visit& visit) {
  if (field.is_sparse) return "holds indices with values, where plain numbers are needed";
  for (const float number : field.floats) visit(number);
  for (const std::int64_t number : field.integers) visit(static_cast<float>(number));
  Complaint complaint;
  for_each_text(field, separator, [&](std::string_view text) {
    const std::optional<float> number = text.empty() ? NAN : parse_cell(text, DecimalMark::point);
    if (number) {
      visit(*number);
    } else if (!complaint) {
      complaint = fmt::format("holds {}, which is not a number", quoted_excerpt(text));
    }
  });
  return complaint;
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

std::string_view IdMaker::without_zero_fraction(std::string_view text) {
  if (!text.ends_with(".0") && !text.ends_with(".00")) return text;
  const std::string_view whole = text.substr(0, text.rfind('.'));
  const std::string_view digits = whole.substr(whole.starts_with('-') ? 1 : 0);
  const bool is_number =
      !digits.empty() && digits.find_first_not_of("0123456789") == std::string_view::npos;
  return is_number ? whole : text;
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
  for_each_text(field, separator_, [&](std::string_view text) {
    values.push_back(text.empty() ? IdValue{.is_absent = true} : IdValue{of_text(text)});
  });
  for (const std::int64_t number : field.integers) values.push_back({space_.of_integer(number)});
  for (const float number : field.floats) {
    if (std::isnan(number)) {
      values.push_back({.is_absent = true});
    } else if (number == std::trunc(number) && std::abs(number) < kFirstInexact) {
      values.push_back({space_.of_integer(static_cast<std::int64_t>(number))});
    } else {
      return fmt::format(
          "holds the float {}, but features.{} makes ids only of floats that are whole and below "
          "2^24. Store ids as integers or text, or set boundaries",
          number, feature_);
    }
  }
  return std::nullopt;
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
