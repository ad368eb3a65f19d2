#include "model/predict/vector_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "model/predict/kept_columns.h"

namespace holdfast {
namespace {

bool is_cross(const FeatureSpec& feature) {
  return !std::get<IdFeature>(feature.kind).cross.empty();
}

std::vector<std::string> value_columns(const TableField& field,
                                       std::span<const std::string> given) {
  const std::vector<IdSource> sources = id_sources(field.feature);
  std::vector<std::string> own;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (is_cross(field.feature) || i == field.field) own.push_back(sources[i].key);
  }
  if (given.empty()) return own;
  if (given.size() == own.size()) return {given.begin(), given.end()};
  throw InputError(
      printable(fmt::format("features.{} is made of {} ({}), but --column names {}", field.name(),
                            counted(own.size(), "column"), fmt::join(own, ", "), given.size())));
}

/// The field as a feature by itself. It makes the same ids, but needs no weights and no value.
FeatureSpec lone_feature(const TableField& field, std::span<const std::string> columns) {
  IdFeature ids = std::get<IdFeature>(field.feature.kind);
  ids.keep_values = true;
  ids.weights.clear();
  for (std::size_t part = 0; part < ids.parts.size(); ++part) {
    ids.parts[part].key = columns[part];
    ids.parts[part].weights.clear();
  }
  FeatureSpec feature{.name = field.name(), .on_missing = {.action = OnMissing::Action::fill}};
  if (!is_cross(field.feature)) {
    ids.space = id_sources(field.feature)[field.field].space;
    feature.from = {columns.front()};
  }
  feature.kind = std::move(ids);
  return feature;
}

Job job_of_values(Job job, const TableField& field, std::span<const std::string> columns,
                  std::span<const std::string> kept) {
  job.features = {lone_feature(field, columns)};
  job.model = {};
  job.data.window.reset();
  job.data.table.reads_every_row = true;
  std::vector<std::string> others(kept.begin(), kept.end());
  std::erase_if(others,
                [&](const std::string& name) { return std::ranges::count(columns, name) > 0; });
  return with_kept_columns(std::move(job), others);
}

TableLayout table_of_values(const Job& job, TableLayout table) {
  const auto ids = std::ranges::find_if(job.features, [](const FeatureSpec& feature) {
    return std::holds_alternative<IdFeature>(feature.kind);
  });
  table.columns = {static_cast<std::size_t>(ids - job.features.begin())};
  return table;
}

LoadedWeights load_only(TrainedModel model, std::vector<TableLayout> tables) {
  model.layout = {.tables = std::move(tables)};
  return load_weights(model);
}

}  // namespace

VectorReader::VectorReader(TrainedModel model, const TableField& field,
                           std::span<const std::string> columns, std::span<const std::string> kept)
    : columns_(value_columns(field, columns)),
      job_(job_of_values(model.job, field, columns_, kept)),
      tables_{table_of_values(job_, field.table)},
      weights_(load_only(std::move(model), tables_)),
      unknown_ids_(job_, tables_) {
  for (const std::string& column : columns_) add_answer({.name = column});
  for (const FeatureSpec& feature : job_.features) {
    if (!std::holds_alternative<IdFeature>(feature.kind)) add_answer({.name = feature.name});
  }
  add_answer({.name = "vector", .width = field.table.width});
}

void VectorReader::add_answer(Answer answer) {
  while (std::ranges::count(answers_, answer.name, &Answer::name) > 0) answer.name += '_';
  answers_.push_back(std::move(answer));
}

void VectorReader::prepare(std::span<const Batch> batches) {
  batches_ = batches;
  lookups_.resize(batches.size());
  for (std::size_t index = 0; index < batches.size(); ++index) {
    finder_.find(tables_, batches[index], lookups_[index]);
  }
  weights_.look_up(lookups_);
  for (std::size_t index = 0; index < batches.size(); ++index) {
    unknown_ids_.add(batches[index], lookups_[index]);
  }
}

Batch VectorReader::answer(std::size_t index) {
  for (Answer& answer : answers_) {
    answer.cells.clear();
    answer.numbers.clear();
    answer.is_null.clear();
  }
  const Batch& batch = batches_[index];
  Batch lines;
  auto gap = batch.gaps.begin();
  std::size_t value = 0;
  for (std::size_t example = 0;; ++example) {
    lines.size = answers_.front().cells.size();
    for (; gap != batch.gaps.end() && *gap == example; ++gap) {
      lines.gaps.push_back(static_cast<std::uint32_t>(lines.size));
    }
    if (example == batch.size) return lines;
    const std::size_t values = batch.columns[tables_.front().columns.front()].lengths[example];
    if (values == 0) add_line(index, example, std::nullopt);
    for (std::size_t i = 0; i < values; ++i) add_line(index, example, value++);
  }
}

void VectorReader::add_line(std::size_t index, std::size_t example,
                            std::optional<std::size_t> value) {
  const std::vector<Column>& columns = batches_[index].columns;
  const std::size_t own = tables_.front().columns.front();
  auto answer = answers_.begin();
  for (std::size_t part = 0; part < columns_.size(); ++part) {
    (answer++)->cells.push_back(value ? columns[own].cells[(*value * columns_.size()) + part]
                                      : Cell());
  }
  for (std::size_t column = 0; column < columns.size(); ++column) {
    if (column != own) (answer++)->cells.push_back(columns[column].cells[example]);
  }

  const Lookup& lookup = lookups_[index].front();
  const bool is_null = !value || lookup.is_unknown[lookup.places[*value]];
  std::vector<float>& numbers = answer->numbers;
  answer->is_null.push_back(is_null);
  if (is_null) {
    numbers.insert(numbers.end(), answer->width, std::numeric_limits<float>::quiet_NaN());
    return;
  }
  const auto row =
      std::span(lookup.rows).subspan(lookup.places[*value] * answer->width, answer->width);
  numbers.insert(numbers.end(), row.begin(), row.end());
}

}  // namespace holdfast
