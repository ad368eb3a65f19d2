// What `holdfast.load` and `Model.predict` call.

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "core/job/features.h"
#include "core/job/model_schema.h"
#include "data/features/entries.h"
#include "data/series/series_dataset.h"
#include "model/predict/chosen_layers.h"
#include "model/predict/prediction_text.h"
#include "model/predict/trained_model.h"
#include "python/native/handle.h"
#include "python/native/memory_table.h"

namespace holdfast {
namespace {

/// Any number of predictions may use it at once.
struct LoadedModel final : Handle {
  LoadedModel(const std::string& model_dir, const std::string& which,
              const std::vector<std::string>& layers, const Log& warn)
      : store(open_model_directory(model_dir)) {
    TrainedModel model = open_model(*store, which, warn);
    choose_layers(model, layers);
    job = model.job;
    job.data.holdout.reset();
    weights = std::make_shared<SharedWeights>(load_weights(model));
  }

  /// Large embedding tables are read from it as they are needed.
  std::unique_ptr<ModelDirectory> store;
  Job job;
  std::shared_ptr<SharedWeights> weights;
};

/// One answer for all the rows so far. A row that was skipped has NaN, or the code -1.
class AnswerColumn {
 public:
  /// `known` are cells that get the first codes, whether or not they occur.
  AnswerColumn(const Answer& answer, const std::vector<std::string>& known) : answer_(answer) {
    for (const std::string& name : known) code_of({Cell::Type::text, name});
  }

  void add(std::size_t begin, std::size_t end) {
    const auto append = [&](const auto& from, auto& to) {
      const auto numbers =
          std::span(from).subspan(begin * answer_.width, (end - begin) * answer_.width);
      to.insert(to.end(), numbers.begin(), numbers.end());
    };
    if (answer_.has_doubles) return append(answer_.doubles, doubles_);
    if (answer_.width > 0) return append(answer_.numbers, numbers_);
    for (std::size_t example = begin; example < end; ++example) {
      codes_.push_back(code_of(answer_.cells[example]));
    }
  }

  void add_gap() {
    if (answer_.has_doubles) {
      doubles_.insert(doubles_.end(), answer_.width, std::numeric_limits<double>::quiet_NaN());
      return;
    }
    numbers_.insert(numbers_.end(), answer_.width, std::numeric_limits<float>::quiet_NaN());
    if (answer_.width == 0) codes_.push_back(-1);
  }

  /// The addresses last as long as this object.
  Json describe() const {
    Json json{{"names", column_names(answer_)}};
    if (answer_.width > 0) {
      json["numbers"] =
          answer_.has_doubles ? address_of(doubles_.data()) : address_of(numbers_.data());
      json["are_doubles"] = answer_.has_doubles;
    } else {
      json["codes"] = address_of(codes_.data());
      json["cells"] = cells_;
    }
    return json;
  }

 private:
  std::int32_t code_of(const Cell& cell) {
    if (cell.type == Cell::Type::missing) return -1;
    const auto [entry, is_new] =
        known_.try_emplace(cell.value, static_cast<std::int32_t>(known_.size()));
    if (is_new)
      cells_.push_back(cell.type == Cell::Type::text ? Json(cell.value) : Json::parse(cell.value));
    return entry->second;
  }

  const Answer& answer_;
  /// Row after row.
  std::vector<float> numbers_;
  std::vector<double> doubles_;
  std::vector<std::int32_t> codes_;
  /// The distinct cells, by code.
  Json cells_ = Json::array();
  std::unordered_map<std::string, std::int32_t> known_;
};

std::vector<std::string> class_names_of(const Answer& answer, const Job& job) {
  if (answer.kind != Answer::Kind::chosen_class) return {};
  const std::string target = all_losses(job.model)[answer.loss].target;
  return class_names(*std::ranges::find(job.features, target, &FeatureSpec::name));
}

/// Predicts a table in the batches that `holdfast predict` would, which decide the rounding. The
/// model must outlive it.
class TablePrediction final : public SteppedWork {
 public:
  TablePrediction(const LoadedModel& model, const Json& table, const ForecastOptions& options)
      : predictor_(model.job, model.weights, options),
        job_(predictor_.input_job()),
        table_(table, job_),
        keys_(feature_keys(job_)),
        reader_(table_.read(keys_, Passthroughs::absent)),
        writer_(job_),
        entries_(job_),
        batches_(predictor_.batches_at_once()) {
    for (const Answer& answer : predictor_.answers()) {
      columns_.emplace_back(answer, class_names_of(answer, model.job));
    }
    if (!job_.data.window) return;
    const OpenReader open = [&](std::span<const Key> keys) {
      return table_.read(keys, Passthroughs::row_numbers);
    };
    forecasts_ = open_forecasts(
        SeriesTable(job_, table_.name(), open), job_,
        [&](std::string_view line) { warnings_.emplace_back(line); }, options.every_window);
  }

  Json advance() override {
    constexpr Duration kTurn = std::chrono::milliseconds(50);
    const Instant end = Instant::clock::now() + kTurn;
    while (!request_.from.dry) {
      if (Instant::clock::now() >= end) return {};
      std::size_t count = 0;
      while (count < batches_.size() && !request_.from.dry) read(batches_[count++]);
      predictor_.prepare(std::span(batches_).first(count));
      for (std::size_t index = 0; index < count; ++index) {
        predictor_.predict(index);
        collect(batches_[index]);
      }
    }
    for (const IdCount& count : predictor_.unknown_ids().counts()) {
      if (count.is_mostly_unknown()) warnings_.push_back(unknown_ids_warning(count));
    }
    return describe();
  }

 private:
  void read(Batch& batch) {
    if (forecasts_) {
      request_.from = forecasts_->read(request_, batch);
      return;
    }
    entries_.clear(batch);
    while (batch.size < request_.examples) {
      const RecordReader::Found found = reader_->next(record_);
      request_.from.dry = found == RecordReader::Found::end;
      if (request_.from.dry) return;
      entry_.clear();
      writer_.write(found, record_, *reader_, entry_);
      const EntryKind kind = entries_.open(entry_.data(), /*will_last=*/false);
      if (kind == EntryKind::damaged) throw InputError(entries_.damage());
      if (kind == EntryKind::example) entries_.append(batch);
      if (kind == EntryKind::missing) batch.gaps.push_back(static_cast<std::uint32_t>(batch.size));
    }
  }

  void collect(const Batch& batch) {
    for (AnswerColumn& column : columns_) {
      std::size_t begin = 0;
      for (const std::uint32_t gap : batch.gaps) {
        column.add(std::exchange(begin, gap), gap);
        column.add_gap();
      }
      column.add(begin, batch.size);
    }
    rows_ += batch.size + batch.gaps.size();
    skipped_ += batch.gaps.size();
  }

  /// A passthrough names its `key`. In a forecast, its cells are the numbers of the table's rows.
  Json describe() const {
    Json answers = Json::array();
    for (const AnswerColumn& column : columns_) answers.push_back(column.describe());
    std::size_t place = 0;
    for (const FeatureSpec& feature : job_.features) {
      if (!std::holds_alternative<PassthroughFeature>(feature.kind)) continue;
      answers[place++]["key"] = keys_of(feature).front().name;
    }
    return {{"rows", rows_},
            {"skipped", skipped_},
            {"is_forecast", forecasts_ != nullptr},
            {"answers", answers},
            {"warnings", warnings_}};
  }

  Predictor predictor_;
  const Job& job_;
  MemoryTable table_;
  std::vector<Key> keys_;
  std::unique_ptr<RecordReader> reader_;
  EntryWriter writer_;
  EntryReader entries_;
  /// With `data.window`, the examples come from here instead of `reader_`.
  std::unique_ptr<Dataset> forecasts_;
  SliceRequest request_{.examples = predictor_.batch_size()};
  Record record_;
  Words entry_;
  std::vector<Batch> batches_;

  std::vector<AnswerColumn> columns_;
  std::size_t rows_ = 0;
  std::size_t skipped_ = 0;
  std::vector<std::string> warnings_;
};

ForecastOptions forecasts_in(const Json& arguments) {
  return {.every_window = arguments.at("every_window"), .actual = arguments.at("actual")};
}

}  // namespace

/// Reads a model's weights, and says which columns it wants of a table.
extern "C" char* holdfast_load_model(const char* text) {
  return answer(text, [](const Json& arguments) {
    std::vector<std::string> warnings;
    auto model = std::make_unique<LoadedModel>(
        absolute_location(path_in(arguments.at("model_dir"))), arguments.at("weights"),
        arguments.at("layers").get<std::vector<std::string>>(),
        [&](std::string_view line) { warnings.emplace_back(line); });
    const Json columns = wanted_columns(Predictor(model->job, model->weights).input_job());
    return Json{
        {"columns", columns}, {"warnings", warnings}, {"handle", hand_over(std::move(model))}};
  });
}

/// Which columns a prediction with these options wants of a table.
extern "C" char* holdfast_forecast_columns(const char* text) {
  return answer(text, [](const Json& arguments) {
    const auto& model = handle_in<LoadedModel>(arguments.at("model"));
    return wanted_columns(Predictor(model.job, model.weights, forecasts_in(arguments)).input_job());
  });
}

/// Work that predicts a table, and gives the answers.
extern "C" char* holdfast_predict(const char* text) {
  return answer(text, [](const Json& arguments) -> Json {
    return hand_over(
        std::make_unique<TablePrediction>(handle_in<LoadedModel>(arguments.at("model")),
                                          arguments.at("table"), forecasts_in(arguments)));
  });
}

}  // namespace holdfast
