#include "data/features/number_packer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/base/text.h"
#include "core/job/value.h"
#include "data/limits.h"

namespace holdfast {
namespace {

bool all_finite(std::span<const float> values) {
  // Adding one to the exponent carries into the sign only from infinities and NaN.
  std::uint32_t carries = 0;
#pragma omp simd reduction(| : carries)
  for (std::size_t i = 0; i < values.size(); ++i) {  // NOLINT(modernize-loop-convert)
    carries |= (std::bit_cast<std::uint32_t>(values[i]) & 0x7F800000U) + 0x00800000U;
  }
  return carries >> 31U == 0;
}

/// A double that no float can hold counts as infinite, as it does in a format of floats.
bool fits_float(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

bool all_finite(std::span<const double> values) { return std::ranges::all_of(values, fits_float); }

template <class Real>
std::size_t first_not_finite(std::span<Real> values) {
  return std::ranges::find_if_not(values, fits_float) - values.begin();
}

/// Converts as many of the field's numbers, from `first` on, as `out` takes.
template <class Real>
void copy_numbers(const Field& field, std::size_t first, std::span<Real> out) {
  const auto copy = [&](const auto& numbers) {
    std::transform(numbers.data() + first, numbers.data() + first + out.size(), out.data(),
                   [](auto number) { return static_cast<Real>(number); });
  };
  if (field.type == Field::Type::floats) {
    copy(field.floats);
  } else if (field.type == Field::Type::doubles) {
    copy(field.doubles);
  } else {
    copy(field.integers);
  }
}

bool has_equal_steps(const Field& field) {
  for (std::size_t step = 1; step < field.step_ends.size(); ++step) {
    if (field.step_ends[step] - field.step_ends[step - 1] != field.step_ends.front()) return false;
  }
  return true;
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
  double operator()(double value) const { return std::log1p(value); }

 private:
  static constexpr std::size_t kKnown = 4096;
  std::array<float, kKnown> known_{};
};

/// Works in `Real`s.
template <class Real>
class RealPacker final : public NumberPacker {
 public:
  RealPacker(const FeatureSpec& feature, bool is_weight)
      : feature_(feature),
        number_(std::get<NumberFeature>(feature.kind)),
        is_weight_(is_weight),
        width_(step_width(number_)),
        share_(width_ / std::max<std::size_t>(feature.from.size(), 1)) {
    if (number_.transform != Transform::none) log1p_ = std::make_unique<Log1p>();
    if (!feature.learnt) return;
    const Learnt& learnt = *feature.learnt;
    if (feature.on_missing.is_learnt()) fills_.assign(learnt.fills.begin(), learnt.fills.end());
    if (number_.normalize == Normalize::none) return;
    offsets_.assign(learnt.offsets.begin(), learnt.offsets.end());
    scales_.assign(learnt.scales.begin(), learnt.scales.end());
  }

  std::optional<Flaw> pack(std::span<const Field> fields, Words& words) const override {
    const std::size_t steps = count_steps(fields);
    if (number_.is_sequence()) put_number(words, static_cast<std::uint32_t>(steps));
    if constexpr (std::is_same_v<Real, float>) {
      if (!fields.empty() && fields.front().type == Field::Type::bytes) {
        return pack_bytes(fields.front().texts.front(), words);
      }
      return append_prepared(fields, steps, words);
    } else {
      std::vector<Real> values;
      std::optional<Flaw> flaw = append_prepared(fields, steps, values);
      if (!flaw) words.insert(words.end(), values.begin(), values.end());
      return flaw;
    }
  }

  bool read_raw(std::span<const Field> fields, std::vector<double>& values) const override {
    std::vector<Real> own;
    if (append_raw(fields, count_steps(fields), own)) return false;
    values.assign(own.begin(), own.end());
    return std::ranges::all_of(own,
                               [](Real value) { return std::isnan(value) || fits_float(value); });
  }

  bool read_prepared(std::span<const Field> fields, std::vector<double>& values) const override {
    std::vector<Real> own;
    if (append_prepared(fields, count_steps(fields), own)) return false;
    values.assign(own.begin(), own.end());
    return true;
  }

 private:
  std::size_t count_steps(std::span<const Field> fields) const {
    if (!number_.is_sequence()) return 1;
    std::size_t steps = 0;
    for (const Field& field : fields) steps = std::max(steps, steps_of(field));
    return steps;
  }

  std::optional<Flaw> append_raw(std::span<const Field> fields, std::size_t steps,
                                 std::vector<Real>& all) const {
    if (number_.is_sequence()) {
      if (steps == 0 && !feature_.on_missing.fills()) return Flaw{};
      if (steps * width_ > kMaxRecordBytes / sizeof(float)) return misfit(0, fields[0]);
    }
    all.resize(all.size() + (steps * width_));
    const auto values = std::span(all).last(steps * width_);
    const bool is_one_per_key = share_ == 1 && !number_.is_sequence();
    for (std::size_t key = 0; key < fields.size(); ++key) {
      const Field& field = fields[key];
      // A column of a table: one number or none, which is too little work for `place`.
      if (is_one_per_key && field.floats.size() == 1 && !field.is_sparse) {
        values[key] = field.floats.front();
      } else if (is_one_per_key && field.integers.size() == 1) {
        values[key] = static_cast<Real>(field.integers.front());
      } else if (is_one_per_key && field.type == Field::Type::absent) {
        values[key] = kMissing;
      } else if (std::optional<Flaw> flaw = place(key, field, steps, values)) {
        return flaw;
      }
    }
    return std::nullopt;
  }

  std::optional<Flaw> append_prepared(std::span<const Field> fields, std::size_t steps,
                                      std::vector<Real>& all) const {
    if (std::optional<Flaw> flaw = append_raw(fields, steps, all)) return flaw;
    const auto values = std::span(all).last(steps * width_);
    if (feature_.on_missing.action == OnMissing::Action::fill) {
      // Without branches, since gaps come at random.
      const auto filling = static_cast<Real>(feature_.on_missing.value);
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

  std::optional<Flaw> pack_bytes(std::string_view bytes, Words& words) const {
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
  std::optional<Flaw> place(std::size_t key, const Field& field, std::size_t steps,
                            std::span<Real> values) const {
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
    if (!number_.is_sequence() && number_.shape.size() > 1 && !has_equal_steps(field)) {
      return misfit(key, "lists of unequal length");
    }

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

  std::optional<Flaw> scatter(std::size_t key, const Field& field, std::span<Real> zeros) const {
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

  Flaw not_finite(std::span<Real> values) const {
    const std::size_t place = first_not_finite(values);
    return {key_at(place),
            std::isnan(values[place]) ? "" : "is infinite, or too large for a float"};
  }

  std::optional<Flaw> prepare(std::span<Real> values) const {
    if (is_weight_ && values[0] < 0) return Flaw{0, "is negative, but it is the example's weight"};
    if (number_.divide_by == 1 && number_.transform == Transform::none && scales_.empty()) {
      return std::nullopt;
    }
    const auto divisor = static_cast<Real>(number_.divide_by);
#pragma omp simd
    for (std::size_t i = 0; i < values.size(); ++i) values[i] /= divisor;  // NOLINT(*-loop-convert)
    if (number_.transform == Transform::log1p) {
      for (Real& value : values) value = (*log1p_)(value);
    } else if (number_.transform == Transform::signed_log1p) {
      for (Real& value : values) value = std::copysign((*log1p_)(std::abs(value)), value);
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

  static constexpr Real kMissing = std::numeric_limits<Real>::quiet_NaN();

  const FeatureSpec& feature_;
  const NumberFeature& number_;
  bool is_weight_;
  std::size_t width_;
  /// How many values of the width each key gives.
  std::size_t share_;
  /// Null without a transform.
  std::unique_ptr<const Log1p> log1p_;
  std::vector<Real> fills_;
  std::vector<Real> offsets_;
  std::vector<Real> scales_;
};

}  // namespace

bool is_in_doubles(const FeatureSpec& feature) {
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  return number != nullptr && number->normalize != Normalize::none && feature.learnt &&
         feature.learnt->in_doubles;
}

bool lacks_statistics(const FeatureSpec& feature) {
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  return number != nullptr && number->normalize != Normalize::none &&
         (!feature.learnt || feature.learnt->scales.empty());
}

std::unique_ptr<NumberPacker> make_number_packer(const FeatureSpec& feature, bool is_weight) {
  if (is_in_doubles(feature)) return std::make_unique<RealPacker<double>>(feature, is_weight);
  return std::make_unique<RealPacker<float>>(feature, is_weight);
}

}  // namespace holdfast
