#include "core/protocol/evaluation_messages.h"

#include "model/metrics/metrics.h"

namespace holdfast {

EvalResult combine(const Job& job, std::span<const EvalResult> parts) {
  if (parts.size() == 1 && parts.front().findings.sums.empty()) return parts.front();
  EvalResult total;
  std::vector<HeadSums> sums;
  for (const EvalResult& part : parts) {
    total.examples += part.examples;
    total.omitted += part.omitted;
    if (!part.damage.empty()) total.damage = part.damage;
    add_sums(sums, part.findings.sums);
  }
  total.findings.scores = scores_of(heads_of(job, build_graph(job)), sums);
  return total;
}

}  // namespace holdfast
