#include "worker/evaluator.h"

#include <fmt/core.h>

#include "base/error.h"
#include "model/evaluation.h"
#include "model/export.h"
#include "report/files.h"

namespace holdfast {
namespace {

/// Fixed, because the size of a product changes its rounding, and a score should not depend on how
/// the model was trained.
constexpr std::uint32_t kBatchSize = 256;

}  // namespace

std::vector<float> read_export(const Store& store, const ParameterLayout& layout) {
  const std::optional<std::string> file = store.read_text(kWeightsFile);
  if (!file) throw InputError(fmt::format("{} is missing", store.locate(kWeightsFile)));
  std::vector<float> weights(layout.size);
  load_safetensors(std::as_bytes(std::span(*file)), layout, weights, store.locate(kWeightsFile));
  return weights;
}

std::vector<MetricValue> evaluate(const Job& job, Dataset& data, std::span<const float> weights,
                                  std::atomic<std::uint64_t>& examples) {
  Evaluation evaluation(job);
  Batch batch;
  for (SliceRequest request{.examples = kBatchSize}; !request.from.dry;) {
    request.from = data.read(request, batch);
    if (batch.size > 0) evaluation.add(batch, weights);
    examples = evaluation.examples();
  }
  std::vector<MetricValue> metrics;
  for (auto& [name, value] : evaluation.results()) metrics.push_back({std::move(name), value});
  return metrics;
}

}  // namespace holdfast
