#include "core/job/migration.h"

#include <span>
#include <utility>

#include "core/job/table.h"

namespace holdfast {
namespace {

/// The tables of a key that holds one or a list of them. It may be absent.
std::span<Value> tables_in(Value* value) {
  if (value == nullptr) return {};
  return value->type == Value::Type::list ? std::span<Value>(value->items) : std::span(value, 1);
}

bool holds(const Value& table, std::string_view key, std::string_view text) {
  const Value* value = table.find(key);
  return value != nullptr && value->text == text;
}

void set_key(Value& table, std::string_view key, Value value) {
  value.origin = table.origin;
  table.set(key, std::move(value));
}

void set_default(Value& table, std::string_view key, Value value) {
  if (table.type == Value::Type::table && table.find(key) == nullptr) {
    set_key(table, key, std::move(value));
  }
}

void write_out_optimizer(Value* optimizer) {
  if (optimizer == nullptr) return;
  for (const std::string_view type : {"adagrad", "rowwise_adagrad", "ftrl"}) {
    if (!holds(*optimizer, "type", type)) continue;
    set_default(*optimizer, "initial_accumulator_value", form::Real::write(0.1));
    set_default(*optimizer, "learning_rate", form::Real::write(0.001));
    set_default(*optimizer->find("learning_rate"), "initial", form::Real::write(0.001));
  }
}

void write_out_images(Value* features) {
  if (features == nullptr) return;
  for (Value& feature : features->items) {
    if (!holds(feature, "type", "image")) continue;
    set_default(feature, "background", form::Name::write("none"));
    set_default(feature, "exif_orientation", form::Flag::write(false));
  }
}

void write_out_folders(Value& data) {
  set_default(data, "partitions", form::Flag::write(false));
  set_default(data, "read_underscored", form::Flag::write(true));
  set_default(data, "skip_other_images", form::Flag::write(true));
  set_default(data, "class_folder", form::Name::write("last"));
  set_default(data, "allow_absent_columns", form::Flag::write(true));
}

void write_out_layer(Value& layer) {
  write_out_optimizer(layer.find("optimizer"));
  if (holds(layer, "type", "batch_norm")) {
    set_default(layer, "momentum_warmup", form::Flag::write(false));
  }
  // Format 1's word for this combiner was "mean", which its stored jobs spell out.
  const bool is_mean = layer.find("combiner") == nullptr || holds(layer, "combiner", "mean");
  if (holds(layer, "type", "embedding") && is_mean) {
    set_key(layer, "combiner", form::Name::write("signed_mean"));
  }
}

}  // namespace

void write_out_format_1_data(Value& root) {
  write_out_images(root.find("features"));
  if (Value* features = root.find("features")) {
    for (Value& feature : features->items) {
      const Value* type = feature.find("type");
      if (type == nullptr || (type->text != "id" && type->text != "class")) continue;
      set_default(feature, "exact_spelling", form::Flag::write(true));
    }
  }

  Value* data = root.find("data");
  if (data == nullptr || data->type != Value::Type::table) return;
  set_default(*data, "literal", form::Flag::write(true));
  write_out_folders(*data);
  set_default(*data, "file_order", form::Name::write("bytes"));
  set_default(*data, "sampling", form::Name::write("quick"));
  set_default(*data, "allow_leaks", form::Flag::write(true));
  set_default(*data, "exact_spelling", form::Flag::write(true));

  if (Value* window = data->find("window")) set_default(*window, "step", form::Name::write("none"));

  // The holdout of a job with windows has kept its default.
  Value* holdout = data->find("holdout");
  if (holdout == nullptr || data->find("window") != nullptr) return;
  if (holdout->type != Value::Type::table) {
    Value table{.type = Value::Type::table, .key = holdout->key, .origin = holdout->origin};
    table.set("fraction", *holdout);
    *holdout = std::move(table);
  }
  set_default(*holdout, "by", form::Name::write("hash"));
}

void write_out_format_1_model(Value& root) {
  write_out_optimizer(root.find("optimizer"));
  Value* model = root.find("model");
  if (model == nullptr) return;
  for (Value& layer : tables_in(model->find("layers"))) write_out_layer(layer);
  const std::span<Value> losses = tables_in(model->find("loss"));
  for (Value& loss : losses) {
    const Value* weight = loss.find("weight");
    if (weight != nullptr && !weight->is_number()) {
      set_default(loss, "reduction", form::Name::write("mean_with_sample_weight"));
    }
    if (&loss != losses.data()) set_default(loss, "predict", form::Flag::write(false));
  }
}

}  // namespace holdfast
