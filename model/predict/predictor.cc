#include "model/predict/predictor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "compute/cpu/cpu_device.h"
#include "core/job/features.h"
#include "core/job/json_text.h"
#include "core/job/model_schema.h"
#include "data/features/number_packer.h"
#include "model/predict/chosen_layers.h"
#include "model/predict/drawing.h"

namespace holdfast {
namespace {

bool is_passthrough(const FeatureSpec& feature) {
  return std::holds_alternative<PassthroughFeature>(feature.kind);
}

}  // namespace

void SharedWeights::look_up(std::span<std::vector<Lookup>> batches) {
  const std::scoped_lock lock(mutex_);
  weights_.look_up(batches);
}

Predictor::Predictor(Job job, std::shared_ptr<WeightReader> weights,
                     const ForecastOptions& forecasts)
    : job_(with_forecast_labels(std::move(job), forecasts)),
      weights_(std::move(weights)),
      device_(make_cpu_device(job_.train.threads)),
      network_(prediction_graph(job_), *device_),
      batch_size_(inference_batch_size(build_graph(job_))),
      unknown_ids_(job_, network_.graph().layout.tables) {
  for (const FeatureSpec& feature : job_.features) {
    if (is_passthrough(feature)) add_answer({.name = feature.name});
  }
  if (const auto* number = std::get_if<NumberFeature>(&job_.features.back().kind);
      forecasts.actual && number != nullptr) {
    actual_ = answers_.size();
    add_answer({.name = std::string(kActualName), .width = element_count(number->shape)});
  }
  if (job_.model.chosen_layers.empty()) {
    for (const LossSpec& loss : all_losses(job_.model)) add_loss_answers(targets_.size(), loss);
  }
  first_output_ = answers_.size();
  for (const std::size_t node : network_.graph().outputs) add_output(node);
  choose_inputs();
}

void Predictor::add_output(std::size_t node) {
  const GraphNode& layer = network_.graph().nodes[node];
  if (!std::holds_alternative<SsdSpec>(layer.kind)) {
    answers_.push_back({.name = layer.name, .width = element_count(layer.shape)});
    return;
  }
  answers_.push_back({.name = layer.name});
  BoxOutput output{.node = node, .detector = Detector(network_.graph(), layer)};
  for (const LossSpec& loss : all_losses(job_.model)) {
    if (loss.type != LossType::ssd || loss.input != layer.name) continue;
    output.class_names =
        class_names(*std::ranges::find(job_.features, loss.target, &FeatureSpec::name));
  }
  box_outputs_.push_back(std::move(output));
}

void Predictor::add_answer(Answer answer) {
  const Graph& graph = network_.graph();
  const auto is_namesake = [&](std::size_t node) { return graph.nodes[node].name == answer.name; };
  // The user's own names come first.
  while (std::ranges::count(answers_, answer.name, &Answer::name) > 0 ||
         std::ranges::any_of(graph.outputs, is_namesake)) {
    answer.name.insert(0, "predicted_");
  }
  answers_.push_back(std::move(answer));
}

void Predictor::add_loss_answers(std::size_t number, const LossSpec& spec) {
  Target& target = targets_.emplace_back();
  if (!spec.predict) return;
  const Graph& graph = network_.graph();
  const GraphLoss& loss = graph.losses[number];
  const std::string prefix = number == 0 ? "" : head_name(job_.model, number) + "_";
  const auto add = [&](std::string_view name, Answer answer) {
    answer.name = prefix + std::string(name);
    answer.loss = number;
    add_answer(std::move(answer));
  };
  const auto feature = std::ranges::find(job_.features, spec.target, &FeatureSpec::name);
  const bool is_feature = feature != job_.features.end();
  std::size_t width = element_count(graph.nodes[loss.prediction].shape);
  // A custom loss may judge something other than a score for each class, such as an embedding.
  const bool has_scores = loss.type != LossType::custom ||
                          graph.nodes[loss.prediction].shape == graph.nodes[loss.target].shape;
  if (has_scores && is_feature && std::holds_alternative<ClassFeature>(feature->kind)) {
    target.class_names = class_names(*feature);
    add("class", {.kind = Answer::Kind::chosen_class});
    width = std::max<std::size_t>(width, 2);
  }
  if (link_of(loss.type)) {
    add("probabilities",
        {.kind = Answer::Kind::probabilities, .width = width, .labels = target.class_names});
    return;
  }
  if (!is_feature || !std::holds_alternative<NumberFeature>(feature->kind) || is_calendar(*feature))
    return;
  target.units = TargetUnits::of(*feature);
  const bool is_unserved = number > 0 && std::ranges::count(job_.model.outputs, spec.input) == 0;
  if (job_.data.window || target.units || is_unserved) {
    add("prediction",
        {.kind = Answer::Kind::prediction, .width = width, .has_doubles = is_in_doubles(*feature)});
  }
}

void Predictor::choose_inputs() {
  const Graph& graph = network_.graph();
  std::vector<std::size_t> roots = graph.outputs;
  for (const Answer& answer : answers_) {
    if (answer.kind != Answer::Kind::other) roots.push_back(graph.losses[answer.loss].prediction);
  }
  wanted_nodes_ = ancestry(graph, roots);
  std::vector<bool> is_read(job_.features.size());
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    const auto* input = std::get_if<FeatureInput>(&graph.nodes[node].kind);
    if (input != nullptr && wanted_nodes_[node]) is_read[input->column] = true;
  }
  if (actual_) is_read.back() = true;

  input_job_ = job_;
  input_job_.features.clear();
  input_job_.model = {};
  // A forecast answers a series, not a row.
  input_job_.data.table.reads_every_row = !job_.data.window;
  for (std::size_t column = 0; column < job_.features.size(); ++column) {
    if (!is_read[column] && !is_passthrough(job_.features[column])) continue;
    input_job_.features.push_back(job_.features[column]);
    columns_.push_back(column);
  }
}

void Predictor::prepare(std::span<Batch> batches) {
  batches_.resize(batches.size());
  for (std::size_t index = 0; index < batches.size(); ++index) {
    Batch& wide = batches_[index];
    wide.size = batches[index].size;
    wide.columns.resize(job_.features.size());
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      std::swap(wide.columns[columns_[i]], batches[index].columns[i]);
    }
  }
  lookups_.resize(batches_.size());
  for (std::size_t index = 0; index < batches_.size(); ++index) {
    finder_.find(network_.graph().layout.tables, batches_[index], lookups_[index]);
  }
  weights_->look_up(lookups_);
  for (std::size_t index = 0; index < batches_.size(); ++index) {
    unknown_ids_.add(batches_[index], lookups_[index]);
  }
}

void Predictor::predict(std::size_t index) {
  Batch& batch = batches_.at(index);
  predicted_ = index;
  std::size_t passthroughs = 0;
  for (const std::size_t column : columns_) {
    if (!is_passthrough(job_.features[column])) continue;
    answers_[passthroughs++].cells.swap(batch.columns[column].cells);
  }
  if (batch.size == 0) return;
  if (actual_) {
    std::vector<float>& actual = answers_[*actual_].numbers;
    actual.assign(batch.columns.back().numbers.begin(), batch.columns.back().numbers.end());
    std::ranges::replace(actual, kNoActual, std::numeric_limits<float>::quiet_NaN());
  }

  const Graph& graph = network_.graph();
  network_.infer(batch, weights_->dense(), lookups_[index], wanted_nodes_);
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    Answer& answer = answers_[first_output_ + i];
    const auto boxes = std::ranges::find(box_outputs_, graph.outputs[i], &BoxOutput::node);
    if (boxes != box_outputs_.end()) {
      list_boxes(*boxes, batch, answer.cells);
      continue;
    }
    const std::span<const float> values = network_.result(graph.outputs[i]).values();
    answer.numbers.assign(values.begin(), values.end());
  }
  for (Answer& answer : answers_) {
    if (answer.kind == Answer::Kind::chosen_class) classify(answer, batch.size);
    if (answer.kind == Answer::Kind::probabilities) give_probabilities(answer, batch.size);
    if (answer.kind == Answer::Kind::prediction) give_prediction(answer);
  }
}

void Predictor::list_boxes(BoxOutput& output, const Batch& batch, std::vector<Cell>& cells) {
  cells.clear();
  for (std::size_t example = 0; example < batch.size; ++example) {
    std::string list;
    for (const auto& [box, label, score] :
         output.detector.detect(network_.result(output.node), batch, example)) {
      list += fmt::format(R"({}{{"class":{},"score":{},"ymin":{},"xmin":{},"ymax":{},"xmax":{}}})",
                          list.empty() ? "" : ",",
                          output.class_names.empty() ? std::to_string(label + 1)
                                                     : json_string(output.class_names[label]),
                          score, box.top, box.left, box.bottom, box.right);
    }
    cells.push_back({Cell::Type::json, "[" + list + "]"});
  }
}

void Predictor::enable_drawing() {
  if (box_outputs_.empty())
    throw InputError("there is nothing to draw: no output of the model is an ssd layer");
  const auto place = std::ranges::find(columns_, box_outputs_.front().detector.column());
  std::get<ImageFeature>(input_job_.features[place - columns_.begin()].kind).keep_files = true;
}

std::string Predictor::draw(std::size_t example, double least_score) {
  BoxOutput& output = box_outputs_.at(0);
  const Batch& batch = batches_.at(predicted_);
  const Cell& file = batch.columns.at(output.detector.column()).cells.at(example);
  if (file.type == Cell::Type::missing)
    throw InputError("only the files of images can be drawn on");
  const std::span<const Detection> found =
      output.detector.detect(network_.result(output.node), batch, example);
  const auto end = std::ranges::partition_point(
      found, [&](const Detection& one) { return one.score >= least_score; });
  const auto place = std::ranges::find(columns_, output.detector.column());
  const auto& image = std::get<ImageFeature>(input_job_.features[place - columns_.begin()].kind);
  return draw_detections(file.value, image, {found.begin(), end}, output.class_names);
}

bool Predictor::is_finite(std::size_t loss, std::size_t example) const {
  const Graph& graph = network_.graph();
  const GraphLoss& own = graph.losses[loss];
  const std::size_t node = link_of(own.type) ? own.judged : own.prediction;
  const std::size_t width = element_count(graph.nodes[node].shape);
  return std::ranges::all_of(network_.result(node).values().subspan(example * width, width),
                             [](float value) { return std::isfinite(value); });
}

void Predictor::classify(Answer& answer, std::size_t examples) const {
  const ConstMatrix scores = network_.result(network_.graph().losses[answer.loss].prediction);
  const std::vector<std::string>& names = targets_[answer.loss].class_names;
  answer.cells.assign(examples, Cell());
  for (std::size_t example = 0; example < examples; ++example) {
    if (!is_finite(answer.loss, example)) continue;
    const std::span<const float> row = scores.row(example);
    const auto chosen =
        static_cast<std::size_t>(row.size() == 1 ? std::ptrdiff_t{row[0] > 0.5F}
                                                 : std::ranges::max_element(row) - row.begin());
    answer.cells[example] = names.empty() ? Cell{Cell::Type::json, std::to_string(chosen)}
                                          : Cell{Cell::Type::text, names[chosen]};
  }
}

void Predictor::give_probabilities(Answer& answer, std::size_t examples) const {
  const std::span<const float> values =
      network_.result(network_.graph().losses[answer.loss].prediction).values();
  answer.numbers.clear();
  for (const float value : values) {
    // A single unit gives the probability of class 1.
    if (values.size() < examples * answer.width) answer.numbers.push_back(1 - value);
    answer.numbers.push_back(value);
  }
  for (std::size_t example = 0; example < examples; ++example) {
    if (is_finite(answer.loss, example)) continue;
    std::ranges::fill(std::span(answer.numbers).subspan(example * answer.width, answer.width),
                      std::numeric_limits<float>::quiet_NaN());
  }
}

void Predictor::give_prediction(Answer& answer) const {
  const std::span<const float> values =
      network_.result(network_.graph().losses[answer.loss].prediction).values();
  answer.numbers.assign(values.begin(), values.end());
  const std::optional<TargetUnits>& units = targets_[answer.loss].units;
  answer.doubles.clear();
  for (std::size_t i = 0; units && i < values.size(); ++i) {
    const double restored = units->restore(values[i], i);
    answer.numbers[i] = static_cast<float>(restored);
    if (answer.has_doubles) answer.doubles.push_back(restored);
  }
}

}  // namespace holdfast
