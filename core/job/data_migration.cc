#include <utility>

#include "core/job/migration.h"

namespace holdfast {
namespace {

Value text(std::string word) { return {.type = Value::Type::text, .text = std::move(word)}; }

void set_unless_given(Value& table, std::string_view key, Value value) {
  value.origin = table.origin;
  if (table.find(key) == nullptr) table.set(key, std::move(value));
}

}  // namespace

void write_out_format_1_data(Value& root) {
  if (Value* features = root.find("features")) {
    for (Value& feature : features->items) {
      const Value* type = feature.find("type");
      if (type == nullptr || type->text != "id") continue;
      set_unless_given(feature, "exact_spelling", {.type = Value::Type::flag, .flag = true});
    }
  }

  Value* data = root.find("data");
  if (data == nullptr || data->type != Value::Type::table) return;
  set_unless_given(*data, "file_order", text("bytes"));
  set_unless_given(*data, "sampling", text("quick"));
  set_unless_given(*data, "allow_leaks", {.type = Value::Type::flag, .flag = true});

  // The holdout of a job with windows has kept its default.
  Value* holdout = data->find("holdout");
  if (holdout == nullptr || data->find("window") != nullptr) return;
  if (holdout->type != Value::Type::table) {
    Value table{.type = Value::Type::table, .key = holdout->key, .origin = holdout->origin};
    table.set("fraction", *holdout);
    *holdout = std::move(table);
  }
  set_unless_given(*holdout, "by", text("hash"));
}

}  // namespace holdfast
