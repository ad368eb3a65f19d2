#include "data/features/probability_packer.h"

#include <fmt/core.h>

#include <utility>

#include "core/job/model_schema.h"

namespace holdfast {
namespace {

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

}  // namespace holdfast
