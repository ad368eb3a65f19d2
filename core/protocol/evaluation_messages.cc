#include "core/protocol/evaluation_messages.h"

#include "model/metrics/metrics.h"

namespace holdfast {

Tally combine(const Job& job, std::span<const Tally> parts) {
  if (parts.size() == 1 && parts.front().findings.sums.empty()) return parts.front();
  Tally total;
  std::vector<HeadSums> sums;
  for (const Tally& part : parts) {
    total.examples += part.examples;
    total.omitted += part.omitted;
    if (!part.damage.empty()) total.damage = part.damage;
    add_sums(sums, part.findings.sums);
  }
  total.findings.scores = scores_of(heads_of(job, build_graph(job)), sums);
  return total;
}

}  // namespace holdfast
