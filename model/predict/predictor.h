#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/loaded_weights.h"
#include "model/detection/detector.h"
#include "model/id_finder.h"
#include "model/metrics/target_units.h"
#include "model/network.h"
#include "model/predict/forecast_labels.h"
#include "model/unknown_ids.h"

namespace holdfast {

/// One of the things that are said about each example.
struct Answer {
  /// All but `other` say what a loss's input means.
  enum class Kind : std::uint8_t { other, chosen_class, probabilities, prediction };

  std::string name;
  Kind kind = Kind::other;
  /// Which of the model's losses that is.
  std::size_t loss = 0;
  /// How many numbers it has for each example; 0 if it has one cell instead.
  std::size_t width = 0;
  /// What each of the numbers is for; none if they are only numbered.
  std::vector<std::string> labels;
  /// Whether floats would blur its numbers, so that `doubles` has them too.
  bool has_doubles = false;

  // Of the last batch, example after example.
  std::vector<float> numbers;
  std::vector<double> doubles;
  std::vector<Cell> cells;
  /// Whether each example has no numbers at all, and NaN in their place. Empty if all have them.
  std::vector<bool> is_null;
};

/// Weights that several predictors use. Any thread may call it.
class SharedWeights final : public WeightReader {
 public:
  explicit SharedWeights(LoadedWeights weights) : weights_(std::move(weights)) {}

  std::span<const float> dense() const override { return weights_.dense(); }
  std::size_t batches_at_once() const override { return weights_.batches_at_once(); }
  /// Gives each batch its rows. Throws Error if they cannot be read.
  void look_up(std::span<std::vector<Lookup>> batches) override;

 private:
  /// Guards the tables.
  std::mutex mutex_;
  LoadedWeights weights_;
};

/// Applies a trained model. One thread at a time may use it.
class Predictor {
 public:
  /// Throws as `describe_model` and `with_forecast_labels` do.
  Predictor(Job job, std::shared_ptr<WeightReader> weights, const ForecastOptions& forecasts = {});
  Predictor(Job job, LoadedWeights weights, const ForecastOptions& forecasts = {})
      : Predictor(std::move(job), std::make_shared<SharedWeights>(std::move(weights)), forecasts) {}

  /// For the batches that are prepared from now on. They may be null until then.
  void set_weights(std::shared_ptr<WeightReader> weights) { weights_ = std::move(weights); }

  /// The job with only the features that prediction reads: no labels, unless the model reads them.
  const Job& input_job() const { return input_job_; }

  /// The passthrough features; with `data.window`, the series, the time, and perhaps the "actual"
  /// values; what each loss implies: "class" and "probabilities", or a "prediction" in the
  /// target's own units, after "HEAD_" for all losses but the first; and `model.outputs`, of which
  /// an ssd layer gives a list of boxes. Chosen layers replace the last two. All names are
  /// distinct.
  std::span<const Answer> answers() const { return answers_; }

  /// The batches to predict, so that an answer is the same everywhere.
  std::uint32_t batch_size() const { return batch_size_; }
  /// How many batches are worth giving to `prepare` at once.
  std::size_t batches_at_once() const { return weights_->batches_at_once(); }
  /// Takes these in place of the last. They have the features of `input_job`, and their columns are
  /// used up. Throws Error if rows cannot be read.
  void prepare(std::span<Batch> batches);
  /// Fills in the answers for one of them.
  void predict(std::size_t index);
  /// It has counted every batch that was prepared.
  UnknownIdCounter& unknown_ids() { return unknown_ids_; }
  const UnknownIdCounter& unknown_ids() const { return unknown_ids_; }

  /// Has `input_job` keep the files that `draw` needs. Throws InputError unless an output is a
  /// detector.
  void enable_drawing();
  /// A PNG file of one image of the last predicted batch, with the first detector's boxes that
  /// score `least_score` or more. Throws InputError if the data held no file of it.
  std::string draw(std::size_t example, double least_score);

 private:
  /// An output that is an ssd layer.
  struct BoxOutput {
    std::size_t node = 0;
    Detector detector;
    std::vector<std::string> class_names;
  };

  /// What the answers of one loss need to know of its target.
  struct Target {
    std::vector<std::string> class_names;
    std::optional<TargetUnits> units;
  };

  void add_output(std::size_t node);
  void list_boxes(BoxOutput& output, const Batch& batch, std::vector<Cell>& cells);
  void add_answer(Answer answer);
  void add_loss_answers(std::size_t number, const LossSpec& spec);
  void choose_inputs();
  void classify(Answer& answer, std::size_t examples) const;
  void give_probabilities(Answer& answer, std::size_t examples) const;
  void give_prediction(Answer& answer) const;
  /// Whether all that the layer of a loss gave for an example is finite.
  bool is_finite(std::size_t loss, std::size_t example) const;

  Job job_;
  std::shared_ptr<WeightReader> weights_;
  std::unique_ptr<Device> device_;
  Network network_;
  /// That of the whole model, also if only some of its layers are chosen.
  std::uint32_t batch_size_;
  Job input_job_;
  /// The job's column for each feature of `input_job_`.
  std::vector<std::size_t> columns_;
  std::vector<bool> wanted_nodes_;
  /// With all the job's columns.
  std::vector<Batch> batches_;
  /// For each of those.
  std::vector<std::vector<Lookup>> lookups_;
  IdFinder finder_;
  UnknownIdCounter unknown_ids_;

  /// For each loss.
  std::vector<Target> targets_;
  std::vector<Answer> answers_;
  /// A place in the answers.
  std::size_t first_output_ = 0;
  /// The place in the answers of the job's last feature, if that holds the actual numbers.
  std::optional<std::size_t> actual_;
  std::vector<BoxOutput> box_outputs_;
  /// The batch that was predicted last.
  std::size_t predicted_ = 0;
};

}  // namespace holdfast
