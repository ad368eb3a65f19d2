#include "model/warm_start/source.h"

#include "model/model.h"
#include "model/model_json.h"
#include "model/warm_start/pytorch_weights.h"

namespace holdfast {

WarmStartSource open_source_of(const Job& job) {
  WarmStartSource source = open_warm_start(
      job.init.from, [](const Job& earlier) { return describe_model(earlier).layout; });
  if (source.weights.manifest()) return source;
  std::vector<StoredTensor> stored;
  for (const auto& [name, tensor] : source.weights.tensors()) stored.push_back(tensor);
  // In an export, a custom layer's tensors may have any names.
  const Naming naming = source.model_json.empty() ? naming_of(stored) : Naming::keras;
  source.weights.translate(translate(stored, naming, build_graph(job)));
  return source;
}

std::optional<Job> job_of(const WarmStartSource& source) {
  if (source.weights.manifest()) return source.weights.manifest()->recipe.job;
  if (source.model_json.empty()) return std::nullopt;
  const std::optional<std::string> text = source.directory->read_text(source.model_json);
  // Other programs use that name too.
  if (!text || text->find("format_version") == std::string::npos) return std::nullopt;
  return job_from_model_json(*text, source.directory->locate(source.model_json));
}

}  // namespace holdfast
