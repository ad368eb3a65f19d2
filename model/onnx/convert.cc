#include "model/onnx/convert.h"

#include <algorithm>

#include "core/job/features.h"
#include "core/job/model_schema.h"
#include "core/storage/file_names.h"
#include "model/detection/view.h"
#include "model/model_json.h"
#include "model/onnx/boxes.h"
#include "model/predict/chosen_layers.h"
#include "model/predict/predictor.h"

namespace holdfast {
namespace {

const FeatureSpec& feature_named(const Job& job, const std::string& name) {
  return *std::ranges::find(job.features, name, &FeatureSpec::name);
}

/// What `predict` says beside the passthroughs and `model.outputs`. A Predictor is asked, so that
/// the two cannot disagree on which answers there are or on their names.
std::vector<Answer> implied_answers(const Job& job) {
  const Predictor predictor(job, nullptr);
  std::vector<Answer> implied;
  for (const Answer& answer : predictor.answers()) {
    if (answer.kind != Answer::Kind::other) implied.push_back(answer);
  }
  return implied;
}

/// `scores` and `logits` are [batch, width]. An example whose logits are not finite has no class.
void output_class(const std::string& name, const Symbol& scores, const Symbol& logits,
                  std::int64_t width, std::vector<std::string> class_names) {
  const Symbol likeliest =
      width == 1
          ? (scores.squeeze(1) > 0.5).cast(OnnxType::int64)
          : scores.apply("ArgMax", {}, {{"axis", 1}, {"keepdims", 0}}).typed(OnnxType::int64);
  const Symbol chosen = where((logits * 0).sum({1}).is_nan(), likeliest.like(-1), likeliest);
  OnnxBuilder& builder = scores.builder();
  if (class_names.empty()) {
    builder.output(chosen, {.name = name, .meaning = "the likeliest class, from 0"});
  } else {
    class_names.emplace_back();  // An index of -1 picks the last.
    builder.output(builder.strings(std::move(class_names))[chosen],
                   {.name = name, .meaning = "the name of the likeliest class"});
  }
}

void output_implied(const Job& job, const Graph& graph, const TranslatedGraph& translated,
                    const Answer& answer) {
  const GraphLoss& loss = graph.losses[answer.loss];
  const std::string target = all_losses(job.model)[answer.loss].target;
  const Shape& shape = graph.nodes[loss.prediction].shape;
  const auto width = static_cast<std::int64_t>(element_count(shape));
  const auto flat = [&](std::size_t node) {
    return shape.size() == 1 ? translated.results[node] : translated.results[node].reshape({width});
  };
  const Symbol scores = flat(loss.prediction);
  if (answer.kind == Answer::Kind::chosen_class) {
    output_class(answer.name, scores, link_of(loss.type) ? flat(loss.judged) : scores, width,
                 class_names(feature_named(job, target)));
    return;
  }
  OnnxPort port{.name = answer.name, .shape = {static_cast<std::int64_t>(answer.width)}};
  if (answer.kind == Answer::Kind::prediction) {
    port.meaning = "in the target's own units";
    scores.builder().output(in_own_units(scores, answer.width, feature_named(job, target)),
                            std::move(port));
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
  const Graph graph = prediction_graph(job);
  const std::vector<Answer> implied = implied_answers(job);
  std::vector<std::size_t> roots = graph.outputs;
  for (const Answer& answer : implied) roots.push_back(graph.losses[answer.loss].prediction);

  OnnxBuilder builder;
  const TranslatedGraph translated =
      translate_graph(builder, job, graph, ancestry(graph, roots), weights);
  for (const Answer& answer : implied) {
    builder.enter(answer.name);
    output_implied(job, graph, translated, answer);
  }
  for (const std::size_t place : graph.outputs) output_layer(job, graph, translated, place);

  OnnxModel model = std::move(builder).finish();
  model.metadata[std::string(kModelName)] = model_json(job);
  return model;
}

}  // namespace holdfast
