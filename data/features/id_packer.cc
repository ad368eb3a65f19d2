#include "data/features/id_packer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "data/features/id_maker.h"
#include "data/limits.h"

// An example's ids are packed as their number, the number of weights (as many, or none if all weigh
// 1), the length of each field, the ids, and the weights. With `keep_values`, a number of texts and
// those texts follow.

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

/// Whether the key is read a second time, as text, since a float may have lost some of its digits.
bool is_read_as_written(const IdSource& source) {
  return !source.boundaries.empty() && source.separator.empty();
}

/// Packs the ids, and then the values that they were made of.
class ValueKeepingPacker final : public Packer {
 public:
  explicit ValueKeepingPacker(const FeatureSpec& feature)
      : ids_(feature), is_cross_(!std::get<IdFeature>(feature.kind).cross.empty()) {
    const std::vector<IdSource> sources = id_sources(feature);
    id_keys_ = id_keys(feature).size() - std::ranges::count_if(sources, is_read_as_written);
    std::size_t key = 0;
    std::size_t written_key = id_keys_;
    for (const IdSource& source : sources) {
      inputs_.push_back({.maker = IdMaker(source, feature),
                         .key = key,
                         .written_key = is_read_as_written(source) ? written_key++ : key});
      key += source.weights.empty() ? 1 : 2;
    }
  }

  Outcome pack(Fields fields, Words& words) const override {
    if (Outcome flaw = ids_.pack(fields.first(id_keys_), words)) return flaw;
    std::vector<Texts> inputs;
    inputs.reserve(inputs_.size());
    std::size_t values = 0;
    std::size_t combinations = 1;
    for (const Input& input : inputs_) {
      values += inputs.emplace_back(texts_of(input, fields)).size();
      combinations *= inputs.back().size();
    }
    put_number(words,
               static_cast<std::uint32_t>(is_cross_ ? combinations * inputs.size() : values));
    if (!is_cross_) {
      for (const std::string& text : inputs | std::views::join) put_text(words, text);
      return std::nullopt;
    }
    for (std::size_t number = 0; number < combinations; ++number) {
      std::size_t stride = combinations;
      for (const Texts& part : inputs) {
        stride /= part.size();
        put_text(words, part[number / stride % part.size()]);
      }
    }
    return std::nullopt;
  }

 private:
  using Texts = std::vector<std::string>;

  struct Input {
    IdMaker maker;
    /// Places among the feature's keys.
    std::size_t key;
    std::size_t written_key;
  };

  /// Of the values that gave ids.
  static Texts texts_of(const Input& input, Fields fields) {
    Values values;
    input.maker.make(fields[input.key], values);
    Texts texts = input.maker.texts_of(fields[input.written_key]);
    if (texts.size() != values.size()) texts = input.maker.texts_of(fields[input.key]);
    expect(texts.size() == values.size(), "each value has a text");
    Texts present;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!values[i].is_absent) present.push_back(std::move(texts[i]));
    }
    return present;
  }

  IdPacker ids_;
  bool is_cross_;
  /// How many of the keys, from the first on, the ids are made of.
  std::size_t id_keys_ = 0;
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
    if (with_makers && !ids.keep_values && source.boundaries.empty() && source.separator.empty()) {
      keys.back().id_maker = std::make_shared<const IdMaker>(source, feature);
    }
    if (!source.weights.empty()) keys.push_back(numbers_key(source.weights, source.separator));
  }
  if (!ids.cross.empty() && !ids.weights.empty()) {
    keys.push_back(numbers_key(ids.weights.front(), ids.separator));
  }
  for (const IdSource& source : id_sources(feature)) {
    if (!ids.keep_values || !is_read_as_written(source)) continue;
    keys.push_back(
        {.name = source.key, .use = Key::Use::text, .is_optional = true, .takes_doubles = true});
  }
  return keys;
}

std::unique_ptr<Packer> make_id_packer(const FeatureSpec& feature) {
  if (std::get<IdFeature>(feature.kind).keep_values) {
    return std::make_unique<ValueKeepingPacker>(feature);
  }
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

void take_id_values(const float*& at, Column& column) {
  for (std::size_t left = take_number(at); left > 0; --left) {
    column.cells.push_back({.type = Cell::Type::text, .value = std::string(take_text(at))});
  }
}

}  // namespace holdfast
