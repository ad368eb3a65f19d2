#include "data/features/packer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/json_text.h"
#include "core/job/model_schema.h"
#include "data/batch.h"
#include "data/features/box_packer.h"
#include "data/features/calendar_packer.h"
#include "data/features/id_packer.h"
#include "data/limits.h"

namespace holdfast {
namespace {

using Fields = std::span<const Field>;
using Outcome = std::optional<Flaw>;

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

std::size_t words_for(std::size_t bytes) { return (bytes + sizeof(float) - 1) / sizeof(float); }

bool all_finite(std::span<const float> values) {
  // Adding one to the exponent carries into the sign only from infinities and NaN.
  std::uint32_t carries = 0;
#pragma omp simd reduction(| : carries)
  for (std::size_t i = 0; i < values.size(); ++i) {  // NOLINT(modernize-loop-convert)
    carries |= (std::bit_cast<std::uint32_t>(values[i]) & 0x7F800000U) + 0x00800000U;
  }
  return carries >> 31U == 0;
}

std::size_t first_not_finite(std::span<const float> values) {
  return std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); }) -
         values.begin();
}

/// Converts as many of the field's numbers, from `first` on, as `out` takes.
void copy_numbers(const Field& field, std::size_t first, std::span<float> out) {
  if (field.type == Field::Type::floats) {
    std::copy_n(field.floats.data() + first, out.size(), out.data());
    return;
  }
  for (std::size_t i = 0; i < out.size(); ++i)
    out[i] = static_cast<float>(field.integers[first + i]);
}

/// Division is correctly rounded, so every clone gives the same quotients. Clones are picked before
/// ThreadSanitizer has started, which would crash it.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("avx2", "default")]]
#endif
void divide_bytes(std::string_view bytes, float divisor, float* __restrict quotients) {
  const std::size_t count = bytes.size();
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) {
    quotients[i] = static_cast<float>(static_cast<std::uint8_t>(bytes[i])) / divisor;
  }
}

/// std::log1p, with a table for small whole numbers: counts are what people take it of.
class Log1p {
 public:
  Log1p() {
    for (std::size_t i = 0; i < known_.size(); ++i) known_[i] = std::log1p(static_cast<float>(i));
  }

  float operator()(float value) const {
    if (std::signbit(value) || value >= kKnown) return std::log1p(value);
    const auto whole = static_cast<std::uint32_t>(value);
    return static_cast<float>(whole) == value ? known_[whole] : std::log1p(value);
  }

 private:
  static constexpr std::size_t kKnown = 4096;
  std::array<float, kKnown> known_{};
};

class NumberPacker final : public Packer {
 public:
  NumberPacker(const FeatureSpec& feature, bool is_weight)
      : feature_(feature),
        number_(std::get<NumberFeature>(feature.kind)),
        is_weight_(is_weight),
        width_(step_width(number_)),
        share_(width_ / std::max<std::size_t>(feature.from.size(), 1)) {
    if (number_.transform != Transform::none) log1p_ = std::make_unique<Log1p>();
    if (feature.learnt && feature.on_missing.is_learnt()) {
      for (const double fill : feature.learnt->fills) fills_.push_back(static_cast<float>(fill));
    }
    if (!feature.learnt || number_.normalize == Normalize::none) return;
    for (const double offset : feature.learnt->offsets)
      offsets_.push_back(static_cast<float>(offset));
    for (const double scale : feature.learnt->scales) scales_.push_back(static_cast<float>(scale));
  }

  Outcome pack(Fields fields, Words& words) const override {
    if (!fields.empty() && fields.front().type == Field::Type::bytes) {
      return pack_bytes(fields.front().texts.front(), words);
    }
    std::size_t steps = 1;
    if (number_.is_sequence()) {
      steps = 0;
      for (const Field& field : fields) steps = std::max(steps, steps_of(field));
      if (steps == 0 && !feature_.on_missing.fills()) return Flaw{};
      if (steps * width_ > kMaxRecordBytes / sizeof(float)) return misfit(0, fields[0]);
      put_number(words, static_cast<std::uint32_t>(steps));
    }
    const std::size_t start = words.size();
    words.resize(start + (steps * width_));
    const auto values = std::span(words).subspan(start);
    const bool is_one_per_key = share_ == 1 && !number_.is_sequence();
    for (std::size_t key = 0; key < fields.size(); ++key) {
      const Field& field = fields[key];
      // A column of a table: one number or none, which is too little work for `place`.
      if (is_one_per_key && field.floats.size() == 1 && !field.is_sparse) {
        values[key] = field.floats.front();
      } else if (is_one_per_key && field.integers.size() == 1) {
        values[key] = static_cast<float>(field.integers.front());
      } else if (is_one_per_key && field.type == Field::Type::absent) {
        values[key] = kMissing;
      } else if (Outcome flaw = place(key, field, steps, values)) {
        return flaw;
      }
    }
    if (feature_.on_missing.action == OnMissing::Action::fill) {
      // Without branches, since gaps come at random.
      const auto filling = static_cast<float>(feature_.on_missing.value);
#pragma omp simd
      for (std::size_t i = 0; i < values.size(); ++i) {  // NOLINT(modernize-loop-convert)
        values[i] = std::isnan(values[i]) ? filling : values[i];
      }
    }
    for (std::size_t row = 0; !fills_.empty() && row < values.size(); row += fills_.size()) {
      for (std::size_t i = 0; i < fills_.size(); ++i) {
        values[row + i] = std::isnan(values[row + i]) ? fills_[i] : values[row + i];
      }
    }
    if (!all_finite(values)) return not_finite(values);
    return prepare(values);
  }

 private:
  Outcome pack_bytes(std::string_view bytes, Words& words) const {
    if (bytes.size() != width_) return misfit(0, counted(bytes.size(), "value"));
    words.resize(words.size() + width_);
    const auto values = std::span(words).last(width_);
    const auto divisor = static_cast<float>(number_.divide_by);
    // A divisor of 1 or more leaves every byte finite, so the quotients need no check.
    const bool only_divides = divisor >= 1 && !log1p_ && scales_.empty();
    divide_bytes(bytes, only_divides ? divisor : 1, values.data());
    return only_divides ? std::nullopt : prepare(values);
  }

  std::size_t steps_of(const Field& field) const {
    return field.step_ends.empty() ? field.size() / share_ : field.step_ends.size();
  }

  Flaw misfit(std::size_t key, const Field& field) const {
    const std::string steps =
        field.step_ends.empty() ? "" : " in " + counted(field.step_ends.size(), "step");
    return misfit(key, counted(field.size(), "value") + steps);
  }

  Flaw misfit(std::size_t key, const std::string& found) const {
    return {key, fmt::format("has {}, but features.{}.shape is {}", found, feature_.name,
                             to_string(number_.shape))};
  }

  /// Writes a key's share of each step, with NaN for what is missing.
  Outcome place(std::size_t key, const Field& field, std::size_t steps,
                std::span<float> values) const {
    const auto share = [&](std::size_t step) {
      return values.subspan((step * width_) + (key * share_), share_);
    };
    if (!field.texts.empty()) {
      return Flaw{key, fmt::format("holds the text {}, but features.{} is a number",
                                   in_quotes(field.texts.front()), feature_.name)};
    }
    if (field.is_sparse) {
      return number_.is_sequence() ? misfit(key, field) : scatter(key, field, share(0));
    }
    const bool has_steps = number_.is_sequence() && !field.step_ends.empty();
    const bool fits = has_steps ? field.step_ends.size() == steps : field.size() == steps * share_;
    if (!fits && field.size() > 0) return misfit(key, field);

    std::size_t begin = 0;
    for (std::size_t step = 0; step < steps; ++step) {
      const std::size_t end =
          has_steps && fits ? field.step_ends[step] : std::min(begin + share_, field.size());
      if (end == begin) {
        std::ranges::fill(share(step), kMissing);
      } else if (end - begin == share_) {
        copy_numbers(field, begin, share(step));
      } else {
        return misfit(key, field);
      }
      begin = end;
    }
    return std::nullopt;
  }

  Outcome scatter(std::size_t key, const Field& field, std::span<float> zeros) const {
    for (std::size_t i = 0; i < field.indices.size(); ++i) {
      const std::uint64_t index = field.indices[i];
      if (index >= zeros.size()) {
        return Flaw{key, fmt::format("has the index {}, but features.{}.shape is {}, and indices "
                                     "count from 0",
                                     field.indices[i], feature_.name, to_string(number_.shape))};
      }
      zeros[index] = field.floats[i];
    }
    return std::nullopt;
  }

  std::size_t key_at(std::size_t place) const { return place % width_ / share_; }

  Flaw not_finite(std::span<const float> values) const {
    const std::size_t place = first_not_finite(values);
    return {key_at(place),
            std::isinf(values[place]) ? "is infinite, or too large for a float" : ""};
  }

  Outcome prepare(std::span<float> values) const {
    if (is_weight_ && values[0] < 0) return Flaw{0, "is negative, but it is the example's weight"};
    if (number_.divide_by == 1 && number_.transform == Transform::none && scales_.empty()) {
      return std::nullopt;
    }
    const auto divisor = static_cast<float>(number_.divide_by);
#pragma omp simd
    for (std::size_t i = 0; i < values.size(); ++i) values[i] /= divisor;  // NOLINT(*-loop-convert)
    if (number_.transform == Transform::log1p) {
      for (float& value : values) value = (*log1p_)(value);
    } else if (number_.transform == Transform::signed_log1p) {
      for (float& value : values) value = std::copysign((*log1p_)(std::abs(value)), value);
    }
    for (std::size_t row = 0; !scales_.empty() && row < values.size(); row += scales_.size()) {
      for (std::size_t i = 0; i < scales_.size(); ++i) {
        values[row + i] = (values[row + i] - offsets_[i]) / scales_[i];
      }
    }
    if (all_finite(values)) return std::nullopt;
    return Flaw{key_at(first_not_finite(values)),
                number_.transform == Transform::log1p
                    ? "is -1 or less, and has no log1p; signed_log1p takes any number"
                    : "is too large for a float once it is scaled"};
  }

  const FeatureSpec& feature_;
  const NumberFeature& number_;
  bool is_weight_;
  std::size_t width_;
  /// How many floats of the width each key gives.
  std::size_t share_;
  /// Null without a transform.
  std::unique_ptr<const Log1p> log1p_;
  std::vector<float> fills_;
  std::vector<float> offsets_;
  std::vector<float> scales_;
};

class ClassPacker final : public Packer {
 public:
  explicit ClassPacker(const FeatureSpec& feature)
      : feature_(feature), count_(class_count(feature)) {
    const auto& classes = std::get<ClassFeature>(feature.kind);
    numbers_.insert(classes.values.begin(), classes.values.end());
    for (const std::string& name : feature.learnt ? feature.learnt->names : classes.names) {
      numbers_.emplace(name, static_cast<std::uint32_t>(numbers_.size()));
    }
  }

  Outcome pack(Fields fields, Words& words) const override {
    const Field& field = fields.front();
    if (field.size() > 1) {
      return Flaw{0, fmt::format("has {}, but features.{} is one class",
                                 counted(field.size(), "value"), feature_.name)};
    }
    if (numbers_.empty() && !field.integers.empty()) {
      return pack_number(static_cast<double>(field.integers.front()), field, words);
    }
    const std::optional<std::string> text = class_text(field);
    if (!text) {
      if (feature_.on_missing.action != OnMissing::Action::fill) return Flaw{};
      put_number(words, static_cast<std::uint32_t>(feature_.on_missing.value));
      return std::nullopt;
    }
    if (numbers_.empty()) return pack_number(parse_real(*text).value_or(-1), field, words);

    auto found = numbers_.find(*text);
    if (found == numbers_.end()) {
      // "1.0" and "+1" are the class 1.
      if (const auto real = parse_real(*text)) found = numbers_.find(fmt::format("{}", *real));
    }
    if (found == numbers_.end()) return unknown(*text);
    put_number(words, found->second);
    return std::nullopt;
  }

 private:
  Outcome pack_number(double number, const Field& field, Words& words) const {
    if (number >= 0 && number < count_ && number == std::floor(number)) {
      put_number(words, static_cast<std::uint32_t>(number));
      return std::nullopt;
    }
    return Flaw{0, fmt::format("is {}, but features.{}.count is {}, so classes are whole numbers "
                               "from 0 to {} unless they are given names",
                               in_quotes(class_text(field).value_or("")), feature_.name, count_,
                               count_ - 1)};
  }

  Flaw unknown(const std::string& text) const {
    constexpr std::size_t kShown = 8;
    const std::vector<std::string> names = class_names(feature_);
    const auto shown = std::span(names).first(std::min(names.size(), kShown));
    return {0, fmt::format("is {}, which is not among the classes of features.{} ({}{}){}",
                           in_quotes(text), feature_.name, fmt::join(shown, ", "),
                           names.size() > kShown ? ", ..." : "",
                           feature_.learnt ? ". Those were found in data.train: list "
                                             "them all as its names, or map spellings with values"
                                           : "")};
  }

  const FeatureSpec& feature_;
  std::uint32_t count_;
  /// Empty if the data holds the numbers themselves.
  std::unordered_map<std::string, std::uint32_t> numbers_;
};

class ImagePacker final : public Packer {
 public:
  Outcome pack(Fields fields, Words& words) const override {
    const Field& field = fields.front();
    if (field.size() == 0 || (field.texts.size() == 1 && field.texts[0].empty())) return Flaw{};
    if (field.texts.size() != 1) return Flaw{0, "does not hold one JPEG or PNG file"};
    put_text(words, field.texts.front());
    return std::nullopt;
  }
};

class PassthroughPacker final : public Packer {
 public:
  Outcome pack(Fields fields, Words& words) const override {
    const Field& field = fields.front();
    if (field.size() == 0 || field.texts.size() == 1) {
      put_number(words, static_cast<std::uint32_t>(field.size() == 0 ? Cell::Type::missing
                                                                     : Cell::Type::text));
      put_text(words, field.size() == 0 ? "" : field.texts.front());
      return std::nullopt;
    }
    std::vector<std::string> items;
    items.reserve(field.size());
    for (const std::int64_t number : field.integers) items.push_back(std::to_string(number));
    for (const float number : field.floats) {
      items.push_back(std::isfinite(number) ? fmt::format("{}", number) : "null");
    }
    for (const std::string_view text : field.texts) {
      items.push_back(format_json({.type = Value::Type::text, .text = std::string(text)}));
    }
    put_number(words, static_cast<std::uint32_t>(Cell::Type::json));
    put_text(words, items.size() == 1 ? items[0] : fmt::format("[{}]", fmt::join(items, ",")));
    return std::nullopt;
  }
};

/// Finds a flaw in a cross-entropy's target that does not lie from 0 to 1.
class ProbabilityPacker final : public Packer {
 public:
  ProbabilityPacker(std::string name, std::unique_ptr<Packer> packer)
      : name_(std::move(name)), packer_(std::move(packer)) {}

  std::optional<Flaw> pack(std::span<const Field> fields, Words& words) const override {
    const std::size_t start = words.size();
    if (std::optional<Flaw> flaw = packer_->pack(fields, words)) return flaw;
    const std::span<const float> values = std::span(words).subspan(start);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] >= 0 && values[i] <= 1) continue;
      return Flaw{i * fields.size() / values.size(),
                  fmt::format("gives {}, but a cross-entropy needs a target from 0 to 1; make "
                              "features.{} a class, or scale it with divide_by",
                              values[i], name_)};
    }
    return std::nullopt;
  }

 private:
  std::string name_;
  std::unique_ptr<Packer> packer_;
};

}  // namespace

void put_text(Words& words, std::string_view text) {
  put_number(words, static_cast<std::uint32_t>(text.size()));
  const std::size_t start = words.size();
  words.resize(start + words_for(text.size()));
  text.copy(reinterpret_cast<char*>(words.data() + start), text.size());
}

std::string_view take_text(const float*& at) {
  const std::size_t size = take_number(at);
  const std::string_view text(reinterpret_cast<const char*>(at), size);
  at += words_for(size);
  return text;
}

std::unique_ptr<Packer> make_packer(const FeatureSpec& feature, bool is_weight) {
  if (is_calendar(feature)) return make_calendar_packer(feature);
  if (std::holds_alternative<NumberFeature>(feature.kind)) {
    return std::make_unique<NumberPacker>(feature, is_weight);
  }
  if (std::holds_alternative<ClassFeature>(feature.kind)) {
    return std::make_unique<ClassPacker>(feature);
  }
  if (std::holds_alternative<ImageFeature>(feature.kind)) return std::make_unique<ImagePacker>();
  if (std::holds_alternative<IdFeature>(feature.kind)) return make_id_packer(feature);
  if (is_boxes(feature)) return make_box_packer(feature);
  return std::make_unique<PassthroughPacker>();
}

bool needs_probabilities(const Job& job, const FeatureSpec& feature) {
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  // The range of min_max is that of the training data, which other data may pass. A job that began
  // in format 1 keeps its rows.
  return number != nullptr && !number->is_sequence() && number->normalize == Normalize::none &&
         job.first_format > 1 && is_probability_target(job.model, feature.name);
}

std::unique_ptr<Packer> checking_probabilities(const Job& job, const FeatureSpec& feature,
                                               std::unique_ptr<Packer> packer) {
  if (!needs_probabilities(job, feature)) return packer;
  return std::make_unique<ProbabilityPacker>(feature.name, std::move(packer));
}

std::size_t step_width(const NumberFeature& number) {
  return element_count({number.shape.begin() + (number.is_sequence() ? 1 : 0), number.shape.end()});
}

std::size_t last_extent(const NumberFeature& number) {
  return static_cast<std::size_t>(number.shape.empty() ? 1 : std::max(number.shape.back(), 1L));
}

std::optional<std::string> class_text(const Field& field) {
  if (!field.integers.empty()) return std::to_string(field.integers.front());
  if (!field.floats.empty() && !std::isnan(field.floats.front())) {
    return fmt::format("{}", field.floats.front());
  }
  if (!field.texts.empty() && !field.texts.front().empty()) return std::string(field.texts.front());
  return std::nullopt;
}

std::optional<double> parse_real(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const bool is_number = error == std::errc() && end == text.end() && std::isfinite(number);
  return is_number ? std::optional(number) : std::nullopt;
}

}  // namespace holdfast
