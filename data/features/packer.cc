#include "data/features/packer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/job/features.h"
#include "core/job/json_text.h"
#include "core/job/model_schema.h"
#include "data/batch.h"
#include "data/features/box_packer.h"
#include "data/features/calendar_packer.h"
#include "data/features/class_packer.h"
#include "data/features/id_packer.h"
#include "data/features/number_packer.h"

namespace holdfast {
namespace {

using Fields = std::span<const Field>;
using Outcome = std::optional<Flaw>;

std::size_t words_for(std::size_t bytes) { return (bytes + sizeof(float) - 1) / sizeof(float); }

class ImagePacker final : public Packer {
 public:
  Outcome pack(Fields fields, Words& words) const override {
    const Field& field = fields.front();
    if (field.size() == 0 || (field.texts.size() == 1 && field.texts[0].empty())) return Flaw{};
    if (field.texts.size() != 1) return Flaw{0, "does not hold one image file"};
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
    const auto add_real = [&](auto number) {
      items.push_back(std::isfinite(number) ? fmt::to_string(number) : "null");
    };
    std::ranges::for_each(field.floats, add_real);
    std::ranges::for_each(field.doubles, add_real);
    for (const std::string_view text : field.texts) {
      items.push_back(format_json({.type = Value::Type::text, .text = std::string(text)}));
    }
    const bool is_real = items.size() == 1 && field.integers.empty();
    put_number(words, static_cast<std::uint32_t>(is_real ? Cell::Type::real : Cell::Type::json));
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
    return make_number_packer(feature, is_weight);
  }
  if (std::holds_alternative<ClassFeature>(feature.kind)) return make_class_packer(feature);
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

}  // namespace holdfast
