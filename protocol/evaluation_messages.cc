#include "protocol/evaluation_messages.h"

namespace holdfast {

std::vector<std::pair<std::string, double>> Tally::scores() const {
  std::vector<std::pair<std::string, double>> scores;
  scores.reserve(means.size());
  for (const MetricValue& mean : means) scores.emplace_back(mean.name, mean.value);
  return scores;
}

Tally combine(std::span<const Tally> parts) {
  if (parts.size() == 1) return parts.front();
  Tally total;
  for (const Tally& part : parts) {
    total.examples += part.examples;
    total.weight += part.weight;
    total.means.resize(part.means.size());
    for (std::size_t metric = 0; metric < part.means.size(); ++metric) {
      total.means[metric].name = part.means[metric].name;
      // The mean of an empty part is not a number.
      if (part.weight > 0) total.means[metric].value += part.means[metric].value * part.weight;
    }
  }
  for (MetricValue& mean : total.means) mean.value /= total.weight;
  return total;
}

}  // namespace holdfast
