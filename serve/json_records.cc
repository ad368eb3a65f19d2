#include "serve/json_records.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/value.h"
#include "data/features/packer.h"
#include "data/formats/json_field.h"
#include "data/formats/json_members.h"
#include "data/formats/table_syntax.h"
#include "serve/body_file.h"

namespace holdfast {
namespace {

using Kind = JsonValue::Kind;
using Leaves = std::vector<const JsonValue*>;

constexpr std::size_t kMostRepeatedBytes = 64 << 20;

/// Goes through a request's instances. A copy goes on by itself.
class InstanceCursor {
 public:
  explicit InstanceCursor(const JsonValue& list) : item_(&list + 1), end_(list.after()) {}
  explicit InstanceCursor(std::string_view lines) : lines_(lines) {}

  /// Null at the end. A line is parsed into `tree`.
  const JsonValue* next(JsonTree& tree) {
    if (item_ != end_) {
      ++number_;
      return std::exchange(item_, item_->after());
    }
    while (!lines_.empty()) {
      const std::string_view line = lines_.substr(0, find_line_end(lines_, 0));
      lines_.remove_prefix(line.size());
      lines_.remove_prefix(lines_.starts_with("\r\n") ? 2 : std::min(1UL, lines_.size()));
      ++number_;
      if (line.find_first_not_of(" \t") != std::string_view::npos)
        return &tree.parse(line, place());
    }
    return nullptr;
  }

  /// Where the last instance is, for messages.
  std::string place() const {
    return item_ != nullptr ? fmt::format("instances[{}]", number_ - 1)
                            : fmt::format("line {}", number_);
  }

 private:
  const JsonValue* item_ = nullptr;
  const JsonValue* end_ = nullptr;
  std::string_view lines_;
  std::size_t number_ = 0;
};

/// Axes of extent 1 do not change which element is where.
Shape squeezed(Shape shape, std::size_t first_axis = 0) {
  shape.erase(shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(first_axis));
  std::erase(shape, 1);
  return shape;
}

/// Lists that are nested otherwise than the feature would be misread without a word.
void check_nesting(const JsonValue& value, const FeatureSpec& feature, bool is_window) {
  const Shape nesting = value.nesting();
  if (!value.has_shape(nesting)) throw InputError("holds lists of unequal length or depth");
  if (nesting.size() < 2) return;
  const Shape& shape = std::get<NumberFeature>(feature.kind).shape;
  const bool fits =
      is_window
          ? element_count(squeezed(nesting, 1)) == std::max<std::size_t>(feature.from.size(), 1)
      : is_sequence(shape) ? squeezed(nesting, 1) == squeezed(shape, 1)
                           : squeezed(nesting).size() < 2 || squeezed(nesting) == squeezed(shape);
  if (fits) return;
  throw InputError(fmt::format("has the shape {}, but features.{}.shape is {}", to_string(nesting),
                               feature.name, to_string(shape)));
}

/// The names under which an instance may give values: the columns', and then the features'.
std::vector<std::string> member_names(const Inputs& inputs) {
  std::vector<std::string> names;
  for (const InputColumn& column : inputs.columns()) names.push_back(column.name);
  for (const FeatureSpec& feature : inputs.job().features) {
    const std::optional<std::size_t> column = inputs.find_column(feature.name);
    if (!column || names[*column] != feature.name) names.push_back(feature.name);
  }
  return names;
}

/// One instance's values, by column.
class Instance {
 public:
  struct Cell {
    /// Null if the column was not given.
    const JsonValue* whole = nullptr;
    Leaves leaves;
    /// The name that it came under.
    std::string_view name;
  };

  explicit Instance(const Inputs& inputs)
      : inputs_(inputs), finder_(member_names(inputs)), cells_(inputs.columns().size()) {}

  /// Throws InputError, whose message follows the place.
  void assign(const JsonValue& value) {
    for (Cell& cell : cells_) cell.whole = nullptr;
    if (value.is_blank()) return;
    const FeatureSpec* const only = inputs_.only_feature();
    if (value.kind == Kind::object && (only == nullptr || !FieldMaker::is_bytes(value))) {
      for (const MemberFinder::Match& match : finder_.find(value)) add(match.name, *match.value);
    } else if (only != nullptr) {
      add(only->name, value);
    } else {
      throw InputError("it is not an object; the model reads " + inputs_.list());
    }
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      if (cells_[i].whole == nullptr && inputs_.columns()[i].is_required) refuse_lack(i, value);
    }
  }

  const Cell& cell(std::size_t column) const { return cells_[column]; }

  /// With `data.window`. A column with one value has it in each row.
  std::size_t rows() const {
    const Cell* longest = nullptr;
    std::size_t repeated_bytes = 0;
    for (const Cell& cell : cells_) {
      if (cell.whole == nullptr) continue;
      if (cell.leaves.size() == 1) {
        const std::span value(cell.leaves.front(), cell.leaves.front()->after());
        for (const JsonValue& part : value) repeated_bytes += part.spelling().size();
        continue;
      }
      if (longest != nullptr && cell.leaves.size() != longest->leaves.size()) {
        throw InputError(fmt::format(
            "{} has {} and {} has {}; fill the shorter with null", in_quotes(longest->name),
            counted(longest->leaves.size(), "row"), in_quotes(cell.name), cell.leaves.size()));
      }
      longest = &cell;
    }
    const std::size_t rows = longest == nullptr ? 1 : longest->leaves.size();
    if (rows > 1 && rows * repeated_bytes > kMostRepeatedBytes) {
      throw InputError(
          fmt::format("its single values are too long to repeat in {}", counted(rows, "row")));
    }
    return rows;
  }

 private:
  void add(std::string_view name, const JsonValue& value) {
    const std::vector<FeatureSpec>& features = inputs_.job().features;
    const auto feature = std::ranges::find(features, name, &FeatureSpec::name);
    const std::optional<std::size_t> column = inputs_.find_column(name);
    try {
      if (feature != features.end() && (!column || is_meant(*feature, *column, value))) {
        add_feature(*feature, value);
      } else if (column) {
        add_column(*column, name, value);
      }
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} {}", in_quotes(name), error.what()));
    }
  }

  /// For a name that is both a feature's and a column's. The column is meant, unless the value can
  /// only be that of all the feature's columns.
  bool is_meant(const FeatureSpec& feature, std::size_t column, const JsonValue& value) const {
    const auto* number = std::get_if<NumberFeature>(&feature.kind);
    if (number == nullptr || feature.from.size() < 2) return false;
    const Shape nesting = value.nesting();
    if (inputs_.job().data.window || number->is_sequence()) return squeezed(nesting).size() > 1;
    return inputs_.columns()[column].feature == &feature &&
           element_count(nesting) == step_width(*number);
  }

  void add_column(std::size_t column, std::string_view name, const JsonValue& value) {
    const FeatureSpec* const feature = inputs_.columns()[column].feature;
    if (feature != nullptr && std::holds_alternative<NumberFeature>(feature->kind) &&
        feature->from.size() < 2) {
      check_nesting(value, *feature, inputs_.job().data.window.has_value());
    }
    scratch_.clear();
    value.flatten(scratch_);
    put(column, name, value);
  }

  void add_feature(const FeatureSpec& feature, const JsonValue& value) {
    std::vector<std::size_t> columns;
    for (const Key& key : keys_of(feature))
      columns.push_back(inputs_.find_column(key.name).value());
    if (columns.size() == 1 || value.kind == Kind::null) {
      for (const std::size_t column : columns) add_column(column, feature.name, value);
    } else if (std::holds_alternative<NumberFeature>(feature.kind)) {
      deal_numbers(feature, columns, value);
    } else if (value.kind == Kind::list && value.length() == columns.size()) {
      auto column = columns.begin();
      for (const JsonValue& item : value) add_column(*column++, feature.name, item);
    } else {
      throw InputError("must be a list with an item for each of " + names_of(columns));
    }
  }

  /// Gives each column its share of each step.
  void deal_numbers(const FeatureSpec& feature, std::span<const std::size_t> columns,
                    const JsonValue& value) {
    const auto& number = std::get<NumberFeature>(feature.kind);
    const bool is_window = inputs_.job().data.window.has_value();
    check_nesting(value, feature, is_window);
    Leaves all;
    value.flatten(all);
    const std::size_t width = is_window ? columns.size() : step_width(number);
    if (is_window || number.is_sequence() ? all.size() % width != 0 : all.size() != width) {
      throw InputError(fmt::format("has {}, but features.{}.shape is {}, from {}",
                                   counted(all.size(), "value"), feature.name,
                                   to_string(number.shape), names_of(columns)));
    }
    const std::size_t share = width / columns.size();
    for (std::size_t key = 0; key < columns.size(); ++key) {
      scratch_.clear();
      for (std::size_t first = key * share; first < all.size(); first += width) {
        scratch_.insert(scratch_.end(), all.data() + first, all.data() + first + share);
      }
      put(columns[key], feature.name, value);
    }
  }

  /// The leaves are in `scratch_`.
  void put(std::size_t column, std::string_view name, const JsonValue& whole) {
    const auto are_alike = [](const JsonValue* a, const JsonValue* b) {
      const std::optional<double> number = parse_real(a->spelling());
      return !a->is_container() && !b->is_container() &&
             (a->spelling() == b->spelling() || (number && number == parse_real(b->spelling())));
    };
    Cell& cell = cells_[column];
    if (cell.whole != nullptr && !std::ranges::equal(cell.leaves, scratch_, are_alike)) {
      throw InputError(fmt::format("gives the column {} another value than {} does",
                                   in_quotes(inputs_.columns()[column].name),
                                   in_quotes(cell.name)));
    }
    cell.whole = &whole;
    cell.leaves.swap(scratch_);
    cell.name = name;
  }

  std::string names_of(std::span<const std::size_t> columns) const {
    std::string names;
    for (const std::size_t column : columns) {
      names += (names.empty() ? "" : ", ") + inputs_.columns()[column].name;
    }
    return names;
  }

  [[noreturn]] void refuse_lack(std::size_t column, const JsonValue& value) const {
    constexpr std::size_t kMostCompared = 1000;
    std::vector<std::string> present;
    if (value.kind == Kind::object) {
      value.for_each_member([&](std::string_view name, const JsonValue& /*member*/) {
        if (present.size() < kMostCompared) present.emplace_back(name);
      });
    }
    throw InputError("it " + inputs_.lacks(inputs_.columns()[column], std::move(present)));
  }

  const Inputs& inputs_;
  MemberFinder finder_;
  std::vector<Cell> cells_;
  Leaves scratch_;
};

class InstanceReader final : public RecordReader {
 public:
  /// Reads up to `count` instances from `cursor` on.
  InstanceReader(const Inputs& inputs, InstanceCursor cursor, std::size_t count,
                 std::span<const Key> keys)
      : inputs_(inputs),
        cursor_(cursor),
        instances_left_(count),
        keys_(keys),
        instance_(inputs),
        maker_(inputs.job().data.table) {
    for (const Key& key : keys) columns_.push_back(inputs.find_column(key.name).value());
  }

  Found next(Record& record) override {
    for (++row_; row_ >= rows_; row_ = 0) {
      if (!next_instance()) return Found::end;
    }
    record.reset(keys_.size());
    record.is_blank = is_blank_;
    maker_.forget();
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      const Instance::Cell& cell = instance_.cell(columns_[i]);
      if (cell.whole == nullptr) continue;
      try {
        make_field(keys_[i], cell, record.fields[i]);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: {} {}", place(), in_quotes(cell.name), error.what()));
      }
    }
    return Found::record;
  }
  std::string place() const override {
    return rows_ > 1 ? fmt::format("{}, row {}", cursor_.place(), row_ + 1) : cursor_.place();
  }
  std::string damage() const override { return {}; }

  /// False at the end.
  bool next_instance() {
    const JsonValue* const value = instances_left_ > 0 ? cursor_.next(tree_) : nullptr;
    if (value == nullptr) return false;
    --instances_left_;
    is_blank_ = value->is_blank();
    try {
      instance_.assign(*value);
      rows_ = inputs_.job().data.window ? instance_.rows() : 1;
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", cursor_.place(), error.what()));
    }
    return true;
  }
  /// How many rows the last instance has.
  std::size_t rows() const { return rows_; }

 private:
  void make_field(const Key& key, const Instance::Cell& cell, Field& field) {
    if (key.use != Key::Use::image) {
      const bool has_rows = rows_ > 1 && cell.leaves.size() > 1;
      const std::span<const JsonValue* const> leaves = cell.leaves;
      maker_.make(has_rows ? leaves.subspan(row_, 1) : leaves, key, field);
      return;
    }
    for (const FeatureSpec& feature : inputs_.job().features) {
      const auto* image = std::get_if<ImageFeature>(&feature.kind);
      if (image != nullptr && keys_of(feature).front() == key) {
        maker_.make_image(*cell.whole, Shape{image->height, image->width, image->channels}, field);
        return;
      }
    }
  }

  const Inputs& inputs_;
  InstanceCursor cursor_;
  std::size_t instances_left_;
  std::span<const Key> keys_;
  /// The column of each key.
  std::vector<std::size_t> columns_;
  JsonTree tree_;
  Instance instance_;
  FieldMaker maker_;
  bool is_blank_ = false;
  std::size_t rows_ = 0;
  std::size_t row_ = 0;
};

void read_instances(const Inputs& inputs, InstanceCursor cursor, const TakeRecords& take) {
  const auto opener = [&inputs](InstanceCursor from, std::size_t count) -> OpenReader {
    return [&inputs, from, count](std::span<const Key> keys) {
      return std::make_unique<InstanceReader>(inputs, from, count, keys);
    };
  };
  const auto begins_with_table = [&] {
    InstanceReader first(inputs, cursor, 1, {});
    return first.next_instance() && first.rows() > 1;
  };
  if (!inputs.job().data.window || !begins_with_table()) {
    take(std::string(kBodyName), opener(cursor, SIZE_MAX));
    return;
  }
  JsonTree tree;
  for (InstanceCursor before = cursor; cursor.next(tree) != nullptr; before = cursor) {
    take(cursor.place(), opener(before, 1));
  }
}

}  // namespace

void read_json_object(const Inputs& inputs, std::string_view body, const TakeRecords& take) {
  JsonTree tree;
  const JsonValue& root = tree.parse(body, kBodyName);
  const JsonValue* const instances = root.kind == Kind::list ? &root : root.find("instances");
  if (instances == nullptr || instances->kind != Kind::list) {
    throw InputError(fmt::format(
        R"({}; the form is {{"instances": [{{FEATURE: VALUE}}]}}, and the model reads {})",
        instances == nullptr ? R"(the request has no "instances")" : R"("instances" is not a list)",
        inputs.list()));
  }
  if (instances->size == 0) throw InputError(R"("instances" is empty)");
  const JsonValue* const signature = root.find("signature_name");
  if (signature != nullptr && !signature->spelling().empty() &&
      signature->spelling() != "serving_default") {
    throw InputError(R"("signature_name" can only be "serving_default")");
  }
  read_instances(inputs, InstanceCursor(*instances), take);
}

void read_json_lines(const Inputs& inputs, std::string_view body, const TakeRecords& take) {
  read_instances(inputs, InstanceCursor(body), take);
}

}  // namespace holdfast
