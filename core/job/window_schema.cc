#include "core/job/window_schema.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/model_schema.h"
#include "core/job/ranges.h"
#include "core/job/time_step.h"

namespace holdfast {
namespace {

using Names = std::vector<std::string>;

bool contains(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

Names columns_of(const FeatureSpec& feature) {
  return feature.from.empty() ? Names{feature.name} : feature.from;
}

void resolve_data(const Value& value, DataSpec& data) {
  const WindowSpec& window = data.window.value();
  if (!data.train.by_feature.empty() || !data.eval.by_feature.empty()) {
    refuse(value.at("window"), "needs files that hold every feature, not a file for each");
  }
  for (const std::string& column : window.order_by) {
    if (contains(window.group_by, column)) {
      refuse(value.at("window").at("group_by"), "names a column of order_by");
    }
    if (std::ranges::count(window.order_by, column) > 1) {
      refuse(value.at("window").at("order_by"), "names " + in_quotes(column) + " twice");
    }
  }
  const TimeStep::Unit unit = window.step.value_or(TimeStep()).unit;
  if (unit != TimeStep::Unit::none && window.order_by.empty()) {
    refuse(value.at("window").at("step"), "needs order_by, the column of the times");
  }
  if (unit == TimeStep::Unit::number && window.order_by.size() > 1) {
    refuse_as_not(value.at("window").at("step"), R"(a time such as "1 hour", for several columns)");
  }
  if (!data.holdout) return;
  const Value& holdout = value.at("holdout");
  const Names& keys = data.holdout->keys;
  if (holdout.find("by") == nullptr && keys.empty()) data.holdout->by = Holdout::By::last;
  const bool parts_series = !keys.empty() && std::ranges::all_of(keys, [&](const auto& key) {
    return contains(window.group_by, key);
  });
  if (data.holdout->by != Holdout::By::last && !parts_series) {
    refuse(
        holdout,
        R"(would evaluate on rows that were trained on, since windows overlap; use by = "last", )"
        "or a key from data.window.group_by to set whole series aside");
  }
}

Shape shape_in(const WindowSpec& window, const FeatureSpec& feature) {
  const auto width = static_cast<std::int64_t>(values_per_row(feature));
  if (feature.rows == WindowRows::past) return {window.length, width};
  if (feature.rows == WindowRows::future && window.horizon > 1) return {window.horizon, width};
  return {width};
}

void resolve_feature(const Value& value, const Job& job, bool is_target, FeatureSpec& feature) {
  const WindowSpec& window = job.data.window.value();
  if (std::holds_alternative<ImageFeature>(feature.kind) || is_boxes(feature)) {
    refuse(value, fmt::format("is {}, and data.window takes only what a table can hold",
                              is_boxes(feature) ? "boxes" : "an image"));
  }
  auto* number = std::get_if<NumberFeature>(&feature.kind);
  const bool needs_one_row = number == nullptr || feature.name == job.model.loss.weight;
  if (!feature.rows) {
    feature.rows = needs_one_row ? WindowRows::last : WindowRows::past;
    if (is_target) feature.rows = WindowRows::future;
  }
  if (const std::uint32_t rows = rows_read(window, *feature.rows); needs_one_row && rows > 1) {
    refuse(value, fmt::format(R"(would read {} rows of a window, and {} has one: it needs rows = )"
                              R"("last", or "future" with a horizon of 1)",
                              rows, number != nullptr ? "a weight" : "any feature but a number"));
  }
  if (number == nullptr) return;
  const Shape shape = shape_in(window, feature);
  if (value.find("shape") != nullptr && number->shape != shape) {
    refuse(value.at("shape"), fmt::format("is {}, but data.window gives the feature the shape {}",
                                          to_string(number->shape), to_string(shape)));
  }
  if (element_count(shape) > kMaxSize) {
    refuse(value, "has more than " + counted(kMaxSize, "element") + " in a window");
  }
  number->shape = shape;
}

/// Refuses a model that reads its own target: it would score perfectly, and could not forecast.
void refuse_leak(const Value& features, const Job& job, const FeatureSpec& target) {
  for (const FeatureSpec& feature : job.features) {
    const auto reader = std::ranges::find_if(job.model.layers, [&](const LayerSpec& layer) {
      return contains(layer.inputs, feature.name);
    });
    if (feature.rows != WindowRows::future || reader == job.model.layers.end()) continue;
    for (const std::string& column : columns_of(feature)) {
      if (!contains(columns_of(target), column)) continue;
      refuse(features.at(feature.name),
             fmt::format("would show layer {} the future of {}, which is the loss's target; give "
                         "the layer another feature with from = {}, which reads the past",
                         in_quotes(reader->name), in_quotes(column), in_quotes(column)));
    }
  }
}

void check_without_window(const Value& value, const FeatureSpec& feature) {
  if (feature.rows) refuse(value.at("rows"), "does not apply to a job without data.window");
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  if (number != nullptr && !number->calendar.empty() && number->shape.size() != 1) {
    refuse(value.at("shape"), "has several dates, which only data.window can give");
  }
}

void describe_learnt_times(Table& table, LearntTimes& learnt) {
  table.required("step", learnt.step, TimeStepForm{});
  table.omit_if_default("dates", learnt.dates, form::ListOf<form::Name>{});
}

}  // namespace

void describe_window(Table& table, WindowSpec& window) {
  table.required("length", window.length, kSize);
  table.optional("horizon", window.horizon, kSize);
  table.optional("stride", window.stride, kSize);
  table.omit_if_default("order_by", window.order_by, form::ListOf<form::Name>{});
  table.omit_if_default("group_by", window.group_by, form::ListOf<form::Name>{});
  table.optional("step", window.step, TimeStepForm{});
  table.optional("learnt", window.learnt, form::TableOf<LearntTimes>{describe_learnt_times});
}

void resolve_window(const Value& root, Job& job) {
  const Value& features = root.at("features");
  for (FeatureSpec& feature : job.features) {
    if (is_calendar(feature))
      std::get<NumberFeature>(feature.kind).date_order = job.data.date_order;
  }
  if (!job.data.window) {
    for (const Value& value : features.items) {
      check_without_window(
          value, *std::ranges::lower_bound(job.features, value.key, {}, &FeatureSpec::name));
    }
    return;
  }
  resolve_data(root.at("data"), job.data);
  Names targets;
  for (const LossSpec& loss : all_losses(job.model)) targets.push_back(loss.target);
  for (FeatureSpec& feature : job.features) {
    resolve_feature(features.at(feature.name), job, contains(targets, feature.name), feature);
  }
  for (const FeatureSpec& feature : job.features) {
    if (feature.rows == WindowRows::future && contains(targets, feature.name)) {
      refuse_leak(features, job, feature);
    }
  }
}

}  // namespace holdfast
