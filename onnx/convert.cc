#include "onnx/convert.h"

#include <algorithm>

#include "job/features.h"
#include "job/model_schema.h"
#include "model/detection/view.h"
#include "model/export.h"
#include "onnx/boxes.h"
#include "serve/predictor.h"

namespace holdfast {
namespace {

const FeatureSpec& feature_named(const Job& job, const std::string& name) {
  return *std::ranges::find(job.features, name, &FeatureSpec::name);
}

/// What `predict` says beside the passthroughs and `model.outputs`. A Predictor is asked, so that
/// the two cannot disagree on which answers there are or on their names.
std::vector<Answer> implied_answers(const Job& job) {
  const Predictor predictor(job, SavedWeights({}, {}, {}, 0));
  std::vector<Answer> implied;
  for (const Answer& answer : predictor.answers()) {
    const auto is_passed_through = [&](const FeatureSpec& feature) {
      return std::holds_alternative<PassthroughFeature>(feature.kind) &&
             feature.name == answer.name;
    };
    const bool is_ours = answer.name.ends_with("class") || answer.name.ends_with("probabilities") ||
                         answer.name.ends_with("prediction");
    if (is_ours && std::ranges::none_of(predictor.input_job().features, is_passed_through) &&
        std::ranges::count(job.model.outputs, answer.name) == 0) {
      implied.push_back(answer);
    }
  }
  return implied;
}

/// `scores` is [batch, width].
void output_class(const std::string& name, const Symbol& scores, std::int64_t width,
                  const std::vector<std::string>& class_names) {
  const Symbol chosen =
      width == 1
          ? (scores.squeeze(1) > 0.5).cast(OnnxType::int64)
          : scores.apply("ArgMax", {}, {{"axis", 1}, {"keepdims", 0}}).typed(OnnxType::int64);
  OnnxBuilder& builder = scores.builder();
  if (class_names.empty()) {
    builder.output(chosen, {.name = name, .meaning = "the likeliest class, from 0"});
  } else {
    builder.output(builder.strings(class_names)[chosen],
                   {.name = name, .meaning = "the name of the likeliest class"});
  }
}

/// `scores` is [batch, width].
void output_implied(const Job& job, const Answer& answer, const Symbol& scores,
                    std::int64_t width) {
  if (answer.name.ends_with("class")) {
    output_class(answer.name, scores, width,
                 class_names(feature_named(job, job.model.loss.target)));
    return;
  }
  OnnxPort port{.name = answer.name, .shape = {static_cast<std::int64_t>(answer.width)}};
  if (answer.name.ends_with("prediction")) {
    port.meaning = "in the target's own units";
    const FeatureSpec& target = feature_named(job, job.model.loss.target);
    scores.builder().output(in_own_units(scores, answer.width, target), std::move(port));
    return;
  }
  port.meaning = "of " + (answer.labels.empty() ? "each class" : quoted_list(answer.labels));
  // A single unit gives the probability of class 1.
  const bool lacks_class_0 = std::cmp_less(width, answer.width);
  scores.builder().output(lacks_class_0 ? concat({scores.like(1) - scores, scores}, 1) : scores,
                          std::move(port));
}

void output_layer(const Job& job, const Graph& graph, const TranslatedGraph& translated,
                  std::size_t place) {
  const GraphNode& layer = graph.nodes[place];
  const Symbol& result = translated.results[place];
  const auto* ssd = std::get_if<SsdSpec>(&layer.kind);
  if (ssd == nullptr) {
    result.builder().output(result, {.name = layer.name,
                                     .shape = {layer.shape.begin(), layer.shape.end()},
                                     .meaning = "the layer's result"});
    return;
  }
  const DetectorView view(graph, layer);
  BoxSource source{.name = layer.name,
                   .spec = *ssd,
                   .anchors = view.anchors(),
                   .rows = result,
                   .frame = translated.features.at(view.column()).frame};
  for (const LossSpec& loss : all_losses(job.model)) {
    if (loss.type != LossType::ssd || loss.input != layer.name) continue;
    source.class_names = class_names(feature_named(job, loss.target));
  }
  result.builder().enter(layer.name);
  output_boxes(source);
}

}  // namespace

OnnxModel convert_to_onnx(const Job& job, WeightSource weights) {
  const Graph graph = build_graph(job);
  const std::vector<Answer> implied = implied_answers(job);
  const std::size_t judged = graph.loss().prediction;
  std::vector<std::size_t> roots = graph.outputs;
  if (!implied.empty()) roots.push_back(judged);

  OnnxBuilder builder;
  const TranslatedGraph translated =
      translate_graph(builder, job, graph, ancestry(graph, roots), weights);
  for (const Answer& answer : implied) {
    builder.enter(answer.name);
    const Shape& shape = graph.nodes[judged].shape;
    const auto width = static_cast<std::int64_t>(element_count(shape));
    const Symbol& scores = translated.results[judged];
    output_implied(job, answer, shape.size() == 1 ? scores : scores.reshape({width}), width);
  }
  for (const std::size_t place : graph.outputs) output_layer(job, graph, translated, place);

  OnnxModel model = std::move(builder).finish();
  model.metadata[std::string(kModelName)] = model_json(job);
  return model;
}

}  // namespace holdfast
