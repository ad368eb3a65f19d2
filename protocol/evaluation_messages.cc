#include "protocol/evaluation_messages.h"

namespace holdfast {

std::vector<std::pair<std::string, double>> Tally::scores() const { return values_of(sums); }

Tally combine(std::span<const Tally> parts) {
  Tally total;
  for (const Tally& part : parts) {
    total.examples += part.examples;
    total.omitted += part.omitted;
    if (!part.damage.empty()) total.damage = part.damage;
    total.sums.resize(part.sums.size());
    for (std::size_t metric = 0; metric < part.sums.size(); ++metric) {
      total.sums[metric].name = part.sums[metric].name;
      total.sums[metric] += part.sums[metric];
    }
  }
  return total;
}

}  // namespace holdfast
