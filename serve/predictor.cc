#include "serve/predictor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compute/cpu/cpu_device.h"
#include "job/features.h"
#include "job/json_text.h"
#include "job/model_schema.h"
#include "serve/drawing.h"

namespace holdfast {
namespace {

bool is_passthrough(const FeatureSpec& feature) {
  return std::holds_alternative<PassthroughFeature>(feature.kind);
}

/// Has a forecast say which series it is for, and after which time. The new features come last, so
/// that the columns which the weights know stay where they are.
Job with_forecast_labels(Job job) {
  if (!job.data.window) return job;
  const auto add = [&](const std::string& name, const std::string& column) {
    const bool is_there = std::ranges::any_of(job.features, [&](const FeatureSpec& feature) {
      return is_passthrough(feature) && feature.name == name && name == column &&
             feature.from.empty();
    });
    if (is_there) return;
    job.features.push_back(
        {.name = name, .kind = PassthroughFeature{}, .from = {column}, .rows = WindowRows::last});
  };
  for (const std::string& column : job.data.window->group_by) add(column, column);
  if (!job.data.window->order_by.empty()) add("after", job.data.window->order_by);
  return job;
}

}  // namespace

void SharedWeights::look_up(std::span<const Batch> batches,
                            std::vector<std::vector<Lookup>>& lookups) {
  lookups.resize(batches.size());
  const std::scoped_lock lock(mutex_);
  weights_.prepare(batches);
  for (std::size_t index = 0; index < batches.size(); ++index) {
    if (batches[index].size == 0) continue;
    const std::span<const Lookup> found = weights_.look_up(batches[index]);
    lookups[index].assign(found.begin(), found.end());
  }
}

Predictor::Predictor(Job job, std::shared_ptr<SharedWeights> weights)
    : job_(with_forecast_labels(std::move(job))),
      weights_(std::move(weights)),
      device_(make_cpu_device(job_.train.threads)),
      network_(build_graph(job_), *device_) {
  for (const FeatureSpec& feature : job_.features) {
    if (is_passthrough(feature)) {
      add_answer({.name = feature.name});
    } else if (feature.name == job_.model.loss.target) {
      target_ = &feature;
    }
  }
  add_loss_answers();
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

std::size_t Predictor::add_answer(Answer answer) {
  // The user's own names come first.
  while (std::ranges::count(answers_, answer.name, &Answer::name) > 0 ||
         std::ranges::count(job_.model.outputs, answer.name) > 0) {
    answer.name.insert(0, "predicted_");
  }
  answers_.push_back(std::move(answer));
  return answers_.size() - 1;
}

void Predictor::add_loss_answers() {
  const Graph& graph = network_.graph();
  std::size_t width = element_count(graph.nodes[graph.loss().prediction].shape);
  // A custom loss may judge something other than a score for each class, such as an embedding.
  const GraphLoss& loss = graph.loss();
  const bool has_scores = loss.type != LossType::custom ||
                          graph.nodes[loss.prediction].shape == graph.nodes[loss.target].shape;
  if (has_scores && target_ != nullptr && std::holds_alternative<ClassFeature>(target_->kind)) {
    class_names_ = class_names(*target_);
    class_ = add_answer({.name = "class"});
    width = std::max<std::size_t>(width, 2);
  }
  const auto* number = target_ != nullptr ? std::get_if<NumberFeature>(&target_->kind) : nullptr;
  if (link_of(graph.loss().type)) {
    probabilities_ = add_answer({.name = "probabilities", .width = width, .labels = class_names_});
  } else if (number != nullptr && !is_calendar(*target_) &&
             (job_.data.window || number->divide_by != 1 || number->transform != Transform::none ||
              target_->learnt)) {
    prediction_ = add_answer({.name = "prediction", .width = width});
  }
}

void Predictor::choose_inputs() {
  const Graph& graph = network_.graph();
  std::vector<std::size_t> roots = graph.outputs;
  if (class_ || probabilities_ || prediction_) roots.push_back(graph.loss().prediction);
  wanted_nodes_ = ancestry(graph, roots);
  std::vector<bool> is_read(job_.features.size());
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    const auto* input = std::get_if<FeatureInput>(&graph.nodes[node].kind);
    if (input != nullptr && wanted_nodes_[node]) is_read[input->column] = true;
  }

  input_job_ = job_;
  input_job_.features.clear();
  input_job_.model = {};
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
  weights_->look_up(batches_, lookups_);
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
  if (prediction_) restore_units(network_.result(graph.loss().prediction).values());
  if (probabilities_) {
    std::vector<float>& numbers = answers_[*probabilities_].numbers;
    const std::span<const float> values = network_.result(graph.loss().prediction).values();
    numbers.clear();
    for (const float value : values) {
      // A single unit gives the probability of class 1.
      if (class_ && values.size() == batch.size) numbers.push_back(1 - value);
      numbers.push_back(value);
    }
  }
  if (class_) classify(network_.result(graph.loss().prediction));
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
    throw InputError("only JPEG and PNG images can be drawn on");
  const std::span<const Detection> found =
      output.detector.detect(network_.result(output.node), batch, example);
  const auto end = std::ranges::partition_point(
      found, [&](const Detection& one) { return one.score >= least_score; });
  return draw_detections(file.value, {found.begin(), end}, output.class_names);
}

void Predictor::classify(ConstMatrix scores) {
  std::vector<Cell>& cells = answers_[class_.value()].cells;
  cells.clear();
  for (std::size_t example = 0; example < scores.rows(); ++example) {
    const std::span<const float> row = scores.row(example);
    const auto chosen =
        static_cast<std::size_t>(row.size() == 1 ? std::ptrdiff_t{row[0] > 0.5F}
                                                 : std::ranges::max_element(row) - row.begin());
    cells.push_back(class_names_.empty() ? Cell{Cell::Type::json, std::to_string(chosen)}
                                         : Cell{Cell::Type::text, class_names_[chosen]});
  }
}

void Predictor::restore_units(std::span<const float> values) {
  const auto& number = std::get<NumberFeature>(target_->kind);
  std::vector<float>& numbers = answers_[prediction_.value()].numbers;
  numbers.clear();
  for (std::size_t i = 0; i < values.size(); ++i) {
    double value = values[i];
    if (const std::optional<Learnt>& learnt = target_->learnt) {
      const std::size_t place = i % learnt->scales.size();
      value = (value * learnt->scales[place]) + learnt->offsets[place];
    }
    if (number.transform == Transform::log1p) value = std::expm1(value);
    if (number.transform == Transform::signed_log1p) {
      value = std::copysign(std::expm1(std::abs(value)), value);
    }
    numbers.push_back(static_cast<float>(value * number.divide_by));
  }
}

}  // namespace holdfast
