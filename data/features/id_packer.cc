#include "data/features/id_packer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/base/text.h"
#include "core/job/features.h"
#include "data/features/id_maker.h"
#include "data/limits.h"

// An example's ids are packed as their number, the number of weights (as many, or none if all weigh
// 1), the length of each field, the ids, and the weights.

namespace holdfast {
namespace {

using Fields = std::span<const Field>;
using Outcome = std::optional<Flaw>;
using Values = std::vector<IdValue>;

constexpr std::size_t kCountWords = 2;
constexpr std::size_t kIdWords = sizeof(RowId) / sizeof(float);

float as_word(std::size_t number) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(number));
}

/// A cell with a separator is text until it is cut.
Key numbers_key(const std::string& name, const std::string& separator) {
  return {.name = name, .use = separator.empty() ? Key::Use::number : Key::Use::id};
}

class IdPacker final : public Packer {
 public:
  explicit IdPacker(const FeatureSpec& feature)
      : feature_(feature),
        ids_(std::get<IdFeature>(feature.kind)),
        is_plain_(ids_.cross.empty() && ids_.boundaries.empty() && ids_.separator.empty() &&
                  ids_.weights.empty()),
        may_be_absent_(feature.on_missing.action == OnMissing::Action::fill),
        cross_space_(ids_.space.empty() ? feature.name : ids_.space) {
    std::size_t key = 0;
    for (const IdSource& source : id_sources(feature)) {
      inputs_.push_back({.maker = IdMaker(source, feature),
                         .key = key,
                         .has_weights = !source.weights.empty(),
                         .separator = source.separator});
      key += source.weights.empty() ? 1 : 2;
    }
  }

  Outcome pack(Fields fields, Words& words) const override {
    const std::size_t start = words.size();
    if (is_plain_ && pack_lone_values(fields, words)) return std::nullopt;
    words.resize(start + kCountWords + field_count(feature_));
    const auto lengths = std::span(words).subspan(start + kCountWords);

    Values values;
    values.reserve(2 * fields.size() + fields.front().size());
    if (ids_.cross.empty()) {
      for (std::size_t i = 0; i < inputs_.size(); ++i) {
        const std::size_t before = values.size();
        if (Outcome flaw = read(inputs_[i], fields, values)) return flaw;
        lengths[i] = as_word(values.size() - before);
      }
    } else {
      if (Outcome flaw = cross(fields, values)) return flaw;
      lengths[0] = as_word(values.size());
    }
    put_values(values, start, words);
    return std::nullopt;
  }

 private:
  /// A field, or a part of a cross.
  struct Input {
    IdMaker maker;
    /// Its place among the feature's keys.
    std::size_t key;
    bool has_weights;
    std::string separator;
  };

  /// A shortcut for a table's row: one text or integer in each field, or none. False, with `words`
  /// grown, if the record is anything else.
  bool pack_lone_values(Fields fields, Words& words) const {
    const std::size_t start = words.size();
    words.resize(start + kCountWords + (fields.size() * (1 + kIdWords)));
    float* const lengths = words.data() + start + kCountWords;
    float* const ids = lengths + fields.size();
    std::size_t count = 0;
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const Field& field = fields[i];
      RowId id = 0;
      if (field.type == Field::Type::id) {
        id = field.id;
      } else if (field.texts.size() == 1 && !field.texts.front().empty()) {
        const IdMaker& maker = inputs_[i].maker;
        const std::string_view text = field.texts.front();
        if (maker.takes_as_is(text)) [[likely]] {
          id = maker.space().of_text(text);
        } else if (const std::optional<RowId> respelt = maker.of_lone_text(text)) {
          id = *respelt;
        } else {
          return false;
        }
      } else if (field.type == Field::Type::absent && may_be_absent_) {
        continue;
      } else if (field.integers.size() == 1) {
        id = inputs_[i].maker.space().of_integer(field.integers.front());
      } else {
        return false;
      }
      lengths[i] = as_word(1);
      std::memcpy(ids + (count++ * kIdWords), &id, sizeof id);
    }
    words[start] = as_word(count);
    words.resize(words.size() - ((fields.size() - count) * kIdWords));
    return true;
  }

  /// Appends the input's values, without the absent ones.
  Outcome read(const Input& input, Fields fields, Values& values) const {
    const auto before = std::ssize(values);
    if (Complaint complaint = input.maker.make(fields[input.key], values)) {
      return Flaw{input.key, std::move(*complaint)};
    }
    const std::span added(values.begin() + before, values.end());
    if (std::ranges::all_of(added, &IdValue::is_absent)) {
      if (!may_be_absent_) return Flaw{.key = input.key};
    } else if (input.has_weights) {
      if (Outcome flaw = apply_weights(fields, input.key + 1, input.separator, added)) return flaw;
    }
    values.resize(values.size() - std::ranges::remove_if(added, &IdValue::is_absent).size());
    return std::nullopt;
  }

  Outcome apply_weights(Fields fields, std::size_t key, std::string_view separator,
                        std::span<IdValue> values) const {
    if (fields[key].size() == 0 && !may_be_absent_) return Flaw{.key = key};
    Complaint complaint = weigh(fields[key], separator, values);
    return complaint ? Outcome({key, std::move(*complaint)}) : std::nullopt;
  }

  /// Leaves every combination in `values`, with the last part changing fastest.
  Outcome cross(Fields fields, Values& values) const {
    std::vector<std::size_t> ends;
    ends.reserve(inputs_.size());
    double combinations = 1;
    for (const Input& input : inputs_) {
      const std::size_t before = values.size();
      if (Outcome flaw = read(input, fields, values)) return flaw;
      ends.push_back(values.size());
      combinations *= static_cast<double>(values.size() - before);
    }
    if (!(combinations <= kMaxCombinations)) {
      return Flaw{0, fmt::format("and the other parts of features.{} have more than {}",
                                 feature_.name, counted(kMaxCombinations, "combination"))};
    }

    const auto singles = std::ssize(values);
    std::vector<RowId> parts(inputs_.size());
    for (std::size_t number = 0; number < static_cast<std::size_t>(combinations); ++number) {
      float weight = 1;
      for (std::size_t part = parts.size(), rest = number; part-- > 0;) {
        const std::size_t begin = part == 0 ? 0 : ends[part - 1];
        const IdValue& value = values[begin + (rest % (ends[part] - begin))];
        rest /= ends[part] - begin;
        parts[part] = value.id;
        weight *= value.weight;
      }
      if (!std::isfinite(weight)) {
        return Flaw{0, fmt::format("and the other parts of features.{} have weights whose product "
                                   "is too large for a float",
                                   feature_.name)};
      }
      values.push_back({.id = cross_space_.of_combination(parts), .weight = weight});
    }
    values.erase(values.begin(), values.begin() + singles);
    if (ids_.weights.empty() || values.empty()) return std::nullopt;
    return apply_weights(fields, fields.size() - 1, ids_.separator, values);
  }

  /// Completes the example that begins at `start`, and ends with its lengths.
  static void put_values(const Values& values, std::size_t start, Words& words) {
    const bool has_weights =
        std::ranges::any_of(values, [](const IdValue& value) { return value.weight != 1; });
    const std::size_t weights = has_weights ? values.size() : 0;
    words[start] = as_word(values.size());
    words[start + 1] = as_word(weights);
    std::size_t at = words.size();
    words.resize(at + (values.size() * kIdWords) + weights);
    for (const IdValue& value : values) {
      std::memcpy(&words[at], &value.id, sizeof value.id);
      at += kIdWords;
    }
    for (std::size_t i = 0; i < weights; ++i) words[at + i] = values[i].weight;
  }

  const FeatureSpec& feature_;
  const IdFeature& ids_;
  bool is_plain_;
  bool may_be_absent_;
  IdSpace cross_space_;
  std::vector<Input> inputs_;
};

template <class Element>
void take_elements(const float*& at, std::size_t count, std::vector<Element>& elements) {
  if (count == 0) return;
  const std::size_t before = elements.size();
  elements.resize(before + count);
  std::memcpy(&elements[before], at, count * sizeof(Element));
  at += count * sizeof(Element) / sizeof(float);
}

}  // namespace

std::vector<Key> id_keys(const FeatureSpec& feature, bool with_makers) {
  const auto& ids = std::get<IdFeature>(feature.kind);
  std::vector<Key> keys;
  for (const IdSource& source : id_sources(feature)) {
    keys.push_back(
        source.boundaries.empty()
            ? Key{.name = source.key, .use = Key::Use::id, .takes_doubles = !ids.exact_spelling}
            : numbers_key(source.key, source.separator));
    if (with_makers && source.boundaries.empty() && source.separator.empty()) {
      keys.back().id_maker = std::make_shared<const IdMaker>(source, feature);
    }
    if (!source.weights.empty()) keys.push_back(numbers_key(source.weights, source.separator));
  }
  if (!ids.cross.empty() && !ids.weights.empty()) {
    keys.push_back(numbers_key(ids.weights.front(), ids.separator));
  }
  return keys;
}

std::unique_ptr<Packer> make_id_packer(const FeatureSpec& feature) {
  return std::make_unique<IdPacker>(feature);
}

void take_ids(const float*& at, std::size_t fields, Column& column) {
  const std::size_t ids = take_number(at);
  const std::size_t weights = take_number(at);
  take_elements(at, fields, column.lengths);
  take_elements(at, ids, column.ids);
  // Once one example has weights, all have.
  if (weights > 0 || !column.numbers.empty()) column.numbers.resize(column.ids.size() - weights, 1);
  take_elements(at, weights, column.numbers);
}

}  // namespace holdfast
