#include "data/features/joined_sequences.h"

#include <map>

namespace holdfast {
namespace {

bool ends_sequence(const LayerSpec& layer) {
  return std::visit(
      [](const auto& spec) {
        if constexpr (requires { spec.return_sequences; }) return !spec.return_sequences;
        return false;
      },
      layer.kind);
}

}  // namespace

std::vector<JoinedSequences> joined_sequences(const Job& job) {
  // For each name of a sequence, the feature whose lengths it has.
  std::map<std::string, std::string> origins;
  for (const FeatureSpec& feature : job.features) {
    const auto* number = std::get_if<NumberFeature>(&feature.kind);
    if (number != nullptr && number->is_sequence()) origins[feature.name] = feature.name;
  }
  std::vector<JoinedSequences> joined;
  for (const LayerSpec& layer : job.model.layers) {
    if (ends_sequence(layer)) continue;
    for (const std::string& input : layer.inputs) {
      const auto origin = origins.find(input);
      if (origin == origins.end()) continue;
      const std::string& first = origins.emplace(layer.name, origin->second).first->second;
      if (first != origin->second) joined.push_back({layer.name, first, origin->second});
    }
  }
  return joined;
}

}  // namespace holdfast
