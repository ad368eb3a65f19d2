#include "python/native/memory_table.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/base/text.h"
#include "core/job/value.h"
#include "data/columns/column_decoder.h"
#include "data/formats/table_layout.h"
#include "data/formats/text_numbers.h"
#include "data/record_source.h"
#include "python/native/c_call.h"

namespace holdfast {
namespace {

MemoryColumn memory_column_in(const Json& json) {
  // In the order of ColumnView::Type.
  constexpr std::array<std::string_view, 8> kTypes{"float32", "float64", "int64", "uint64",
                                                   "bool",    "text",    "bytes", "time"};
  const auto* const type = std::ranges::find(kTypes, json.at("type").get<std::string>());
  expect(type != kTypes.end(), "Python gives a column one of the known types");
  const auto integers = [&](const char* key) {
    return pointer_in<const std::int64_t>(json.at(key));
  };
  return {.name = json.at("name"),
          .view = {.type = static_cast<ColumnView::Type>(type - kTypes.begin()),
                   .values = pointer_in<const void>(json.at("values")),
                   .is_missing = pointer_in<const std::uint8_t>(json.at("is_missing")),
                   .text_begins = integers("text_begins"),
                   .text_ends = integers("text_ends"),
                   .ticks_per_second = json.at("ticks_per_second"),
                   .utc_offsets = integers("utc_offsets"),
                   .list_offsets = integers("list_offsets"),
                   .innermost = integers("innermost")}};
}

class MemoryTableReader final : public RecordReader {
 public:
  MemoryTableReader(const MemoryTable& table, const Job& job, std::span<const Key> keys,
                    Passthroughs passthroughs)
      : table_(table), keys_(keys), passthroughs_(passthroughs), readers_(keys.size()) {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const MemoryColumn* column = table.column(keys[i].name);
      if (column == nullptr || keys[i].use == Key::Use::text) continue;
      const bool parses = keys[i].use == Key::Use::number && column->view.has_texts();
      const std::vector<Key> as_text{{.name = keys[i].name, .use = Key::Use::id}};
      const NumberClues clues =
          parses ? clues_of_texts(*table.read(as_text, passthroughs), 1).front() : NumberClues();
      readers_[i].emplace(keys[i], job.data.table, clues).attach(column->view, table.rows());
    }
  }

  Found next(Record& record) override {
    if (next_row_ == table_.rows()) return Found::end;
    const std::size_t row = next_row_++;
    record.reset(keys_.size());
    for (std::size_t i = 0; i < keys_.size(); ++i) read_field(row, i, record.fields[i]);
    return Found::record;
  }
  std::string place() const override {
    return fmt::format("{}, row {}", table_.name(), next_row_ - 1);
  }
  std::string damage() const override { return {}; }

 private:
  void read_field(std::size_t row, std::size_t key, Field& field) {
    if (keys_[key].use == Key::Use::text && passthroughs_ == Passthroughs::row_numbers) {
      field.type = Field::Type::integers;
      field.integers.push_back(static_cast<std::int64_t>(row));
    }
    try {
      if (readers_[key]) readers_[key]->read(row, field);
    } catch (const InputError& error) {
      throw InputError(
          printable(fmt::format("{}: column {} {}", place(),
                                in_quotes(table_.column(keys_[key].name)->name), error.what())));
    }
  }

  const MemoryTable& table_;
  std::span<const Key> keys_;
  Passthroughs passthroughs_;
  /// For each key that has a column.
  std::vector<std::optional<ColumnDecoder>> readers_;
  std::size_t next_row_ = 0;
};

}  // namespace

MemoryTable::MemoryTable(const Json& table, const Job& job)
    : job_(job), name_(table.at("name")), rows_(table.at("rows")) {
  for (const auto& [key, column] : table.at("columns").items()) {
    columns_.emplace(key, memory_column_in(column));
  }
}

const MemoryColumn* MemoryTable::column(const std::string& key) const {
  const auto found = columns_.find(key);
  return found != columns_.end() ? &found->second : nullptr;
}

std::unique_ptr<RecordReader> MemoryTable::read(std::span<const Key> keys,
                                                Passthroughs passthroughs) const {
  return std::make_unique<MemoryTableReader>(*this, job_, keys, passthroughs);
}

std::vector<Key> feature_keys(const Job& job) {
  std::vector<Key> keys;
  for (const FeatureSpec& feature : job.features) {
    std::ranges::move(keys_of(feature), std::back_inserter(keys));
  }
  return keys;
}

std::vector<Key> table_keys(const Job& job) {
  std::vector<Key> keys = feature_keys(job);
  if (const std::optional<WindowSpec>& window = job.data.window) {
    for (const std::string& name : window->group_by) keys.push_back({name, Key::Use::category});
    for (const std::string& name : window->order_by) keys.push_back({name, Key::Use::category});
  }
  for (const std::string& name : job.data.holdout.value_or(Holdout()).keys) {
    const auto is_read = [&](const Key& key) {
      return key.name == name && key.use != Key::Use::text;
    };
    if (std::ranges::none_of(keys, is_read)) keys.push_back({name, Key::Use::category});
  }
  return keys;
}

Json wanted_columns(const Job& job) {
  Json is_required = Json::object();
  for (const Key& key : table_keys(job)) {
    if (key.use != Key::Use::text) is_required[key.name] = !key.is_optional;
  }
  return is_required;
}

/// The spellings by which columns match keys.
extern "C" char* holdfast_loose_names(const char* text) {
  return answer(text, [](const Json& arguments) {
    Json loose = Json::array();
    for (const Json& name : arguments.at("names"))
      loose.push_back(loose_name(name.get<std::string>()));
    return loose;
  });
}

}  // namespace holdfast
