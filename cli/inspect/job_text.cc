#include "cli/inspect/job_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/inspect/names.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/data_schema.h"
#include "core/job/json_text.h"
#include "data/formats/encoding.h"

namespace holdfast {
namespace {

using Use = ColumnPlan::Use;
using Names = std::vector<std::string>;

/// What suits a table of up to `most_rows`.
struct Sizing {
  std::uint64_t most_rows;
  double holdout;
  int units;
  double l2;
  double learning_rate;
  int batch_size;
  int epochs;
  int patience;
};

constexpr std::array kSizings{
    Sizing{1000, 0.2, 64, 1e-3, 0.003, 32, 200, 20},
    Sizing{10'000, 0.2, 64, 1e-4, 0.003, 64, 100, 10},
    Sizing{500'000, 0.2, 128, 1e-5, 0.002, 256, 50, 4},
    Sizing{5'000'000, 0.05, 256, 0, 0.001, 1024, 20, 2},
    Sizing{std::numeric_limits<std::uint64_t>::max(), 0.01, 256, 0, 0.001, 2048, 5, 1},
};

/// A setting of `[data]`, whose keys are all bare.
std::string toml_of(const Value& value) {
  const bool is_table = value.type == Value::Type::table;
  if (value.type == Value::Type::text) return toml_quoted(value.text);
  if (!is_table && value.type != Value::Type::list) return format_json(value);
  Names items;
  for (const Value& item : value.items) {
    items.push_back(is_table ? fmt::format("{} = {}", item.key, toml_of(item)) : item.text);
  }
  return is_table ? fmt::format("{{ {} }}", fmt::join(items, ", ")) : toml_list(items);
}

Value keys_of(DataSpec data) {
  return Table::write([&](Table& table) { describe_data(table, data); });
}

class JobWriter {
 public:
  explicit JobWriter(const JobPlan& plan)
      : plan_(plan),
        target_(plan.target),
        sizing_(*std::ranges::lower_bound(kSizings, plan.rows, {}, &Sizing::most_rows)),
        target_name_(feature_name(target_.column, taken_)) {}

  std::string write() && {
    write_summary();
    write_data();
    line("\n[features]");
    write_target();
    write_numbers();
    write_ids();
    write_other_columns();
    write_model();
    write_training();
    return std::move(text_);
  }

 private:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  void write_summary() {
    const std::size_t classes = target_.classes.size();
    line("# Predicts {}, {}, from {}{}.", toml_quoted(target_.column),
         classes == 0 ? "a quantity" : fmt::format("one of {} classes", classes),
         plan_.is_from_sample ? "a sample of the " : "",
         plan_.is_from_sample ? "rows" : counted(plan_.rows, "row"));
    if (!target_.is_task_guessed) return;
    line("# If its numbers are {}, run inspect again with --task {}.",
         classes == 0 ? "classes" : "a quantity", classes == 0 ? "classification" : "regression");
  }

  void write_data() {
    line("\n[data]");
    line("train = {}", toml_quoted(plan_.data.train.patterns.front()));
    if (!plan_.data.has_eval()) line("holdout = {}", sizing_.holdout);
    const Value defaults = keys_of({.train = plan_.data.train});
    const Value wanted = keys_of(plan_.data);
    for (const Value& setting : wanted.items) {
      const Value* usual = defaults.find(setting.key);
      const bool is_usual = usual != nullptr && format_json(*usual) == format_json(setting);
      if (!is_usual) line("{} = {}", setting.key, toml_of(setting));
    }
  }

  /// Writes a feature of one column, and returns its name.
  std::string write_feature(std::string name, std::string_view type, const std::string& column,
                            std::string_view keys = "") {
    line(R"({} = {{ type = "{}"{}{} }})", name, type,
         name == column ? "" : ", from = " + toml_quoted(column), keys);
    return name;
  }

  void write_target() {
    const std::string_view skip = target_.rows_without_value > 0 || !target_.missing.empty()
                                      ? R"(, on_missing = "skip")"
                                      : "";
    if (target_.classes.empty()) {
      write_feature(target_name_, "number", target_.column,
                    fmt::format(R"({}, normalize = "standard"{})",
                                target_.is_skewed ? R"(, transform = "log1p")" : "", skip));
      return;
    }
    Names values;
    for (const auto& [text, number] : target_.spellings) {
      values.push_back(fmt::format("{} = {}", toml_quoted(text), number));
    }
    write_feature(target_name_, "class", target_.column,
                  values.empty()
                      ? fmt::format(", names = {}{}", toml_list(target_.classes), skip)
                      : fmt::format(", values = {{ {} }}{}", fmt::join(values, ", "), skip));
  }

  /// One feature for all the columns that are `chosen`, if there are any.
  template <class Chosen>
  void write_group(const std::string& name, std::string_view type, Chosen chosen,
                   std::string_view keys, std::string_view comment = "") {
    Names columns;
    for (const ColumnPlan& column : plan_.columns) {
      if (std::invoke(chosen, column)) columns.push_back(column.name);
    }
    if (columns.empty()) return;
    if (!comment.empty()) line("# {}", comment);
    line(R"({} = {{ type = "{}", from = {}{} }})", name, type, toml_list(columns), keys);
    (type == "id" ? ids_ : numbers_).push_back(name);
  }

  static auto used_as(Use use) {
    return [use](const ColumnPlan& column) { return column.use == use; };
  }

  void write_numbers() {
    // Also where no gap was seen, since new rows may have one.
    const std::string scaled = R"(, normalize = "standard", on_missing = "median")";
    write_group("numbers", "number", used_as(Use::number), scaled);
    write_group("skewed", "number", used_as(Use::skewed),
                R"(, transform = "signed_log1p")" + scaled);
  }

  void write_ids() {
    write_group("categories", "id", used_as(Use::category), "");
    write_group("ids", "id", used_as(Use::id), "");
    write_group("lists", "id", used_as(Use::list), R"(, separator = "|")");
    write_group("codes", "id", &ColumnPlan::is_category_too, "",
                "Whole numbers that come back often are read as categories too.");
    write_group("gaps", "id", &ColumnPlan::has_telling_gaps, ", boundaries = [0]",
                "A gap gives no id, which tells the model that the number was filled in.");
  }

  void write_date(const ColumnPlan& column) {
    Names parts;
    if (column.profile->has_times) parts.emplace_back("hour");
    if (column.profile->has_days) parts.insert(parts.end(), {"weekday", "day_of_year"});
    if (!column.profile->has_days) parts.emplace_back("month");
    parts.insert(parts.end(), {"decade", "century"});
    numbers_.push_back(write_feature(feature_name(column.name, taken_), "number", column.name,
                                     ", calendar = " + toml_list(parts) + ", on_missing = 0"));
  }

  void write_array(const ColumnPlan& column) {
    const KeyProfile& profile = *column.profile;
    const std::uint64_t width = profile.is_sparse ? profile.highest_index + 1 : profile.most_values;
    numbers_.push_back(write_feature(
        feature_name(column.name, taken_), "number", column.name,
        fmt::format(R"(, shape = [{}], normalize = "standard", on_missing = "mean")", width)));
  }

  void write_other_columns() {
    // A passthrough's name is a field of each prediction, as these are.
    taken_.insert({"class", "probabilities", "prediction"});
    for (const ColumnPlan& column : plan_.columns) {
      if (column.use == Use::date) write_date(column);
      if (column.use == Use::array) write_array(column);
      if (column.use == Use::row_name) {
        line("# The model does not read {}: it {}.", toml_quoted(column.name), column.reason);
        write_feature(feature_name(column.name, taken_), "passthrough", column.name);
      }
    }
    for (const ColumnPlan& column : plan_.columns) {
      if (column.use != Use::unused) continue;
      const std::string& name = column.profile->key.name;
      line("# Left out: {} {}.", is_valid_utf8(name) ? toml_quoted(name) : "a column that",
           column.reason);
    }
  }

  void write_model() {
    const std::size_t classes = target_.classes.size();
    const std::size_t outputs = classes > 2 ? classes : 1;
    const std::string_view output = classes == 0 ? "scaled" : "score";
    line("\n[model]\nlayers = [");
    Names inputs = numbers_;
    if (!ids_.empty()) {
      line(R"(  {{ type = "embedding", input = {}, dim = 8 }},)", toml_list(ids_));
      line(R"(  {{ type = "flatten", name = "vectors" }},)");
      inputs.emplace_back("vectors");
    }
    if (inputs.size() > 1) line(R"(  {{ type = "concat", input = {} }},)", toml_list(inputs));
    line(R"(  {{ type = "dense", {}units = {}, activation = "relu" }},)",
         inputs.size() > 1 ? "" : fmt::format(R"(input = "{}", )", inputs.front()), sizing_.units);
    line(R"(  {{ type = "dense", name = "{}", units = {} }},)", output, outputs);
    line("]");
    line(R"(loss = {{ type = "{}", target = "{}" }})",
         classes == 0   ? "mean_squared_error"
         : classes == 2 ? "sigmoid_cross_entropy"
                        : "softmax_cross_entropy",
         target_name_);
    line("metrics = [{}]", classes == 0   ? R"("rmse", "mae")"
                           : classes == 2 ? R"("accuracy", "auc", "f1", "pr_auc")"
                                          : R"("accuracy")");
    if (sizing_.l2 > 0) line("l2 = {}", sizing_.l2);
  }

  void write_training() {
    line("\n[optimizer]\ntype = \"adam\"\nlearning_rate = {}", sizing_.learning_rate);
    line("\n[train]\nbatch_size = {}\nepochs = {}", sizing_.batch_size, sizing_.epochs);
    line("\n[eval]\nevery_epochs = 1\npatience = {}", sizing_.patience);
  }

  const JobPlan& plan_;
  const TargetPlan& target_;
  const Sizing& sizing_;
  /// No feature may have the name of another, or of a layer.
  std::set<std::string> taken_{"numbers", "skewed",  "categories", "ids",  "lists", "codes",
                               "gaps",    "vectors", "deep",       "wide", "score", "scaled"};
  std::string target_name_;
  /// The features that the model reads.
  Names numbers_;
  Names ids_;
  std::string text_;
};

}  // namespace

std::string job_text(const JobPlan& plan) {
  std::string text = JobWriter(plan).write();
  if (!is_valid_utf8(text)) {
    throw InputError("a job file is UTF-8, and the data's path or a setting is not: rename it");
  }
  return text;
}

}  // namespace holdfast
