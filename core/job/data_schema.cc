#include "core/job/data_schema.h"

#include "core/base/encoding.h"
#include "core/job/following.h"
#include "core/job/name_forms.h"
#include "core/job/ranges.h"
#include "core/job/window_schema.h"

namespace holdfast {
namespace {

using form::Choice;
using form::Flag;
using form::Keys;
using form::ListOf;
using form::Name;
using form::Real;
using form::TableOf;
using form::Text;

// In the order of the enumerators in data_spec.h.
constexpr auto kHoldouts = words("place", "hash", "last");
constexpr auto kFileOrders = words("natural", "bytes");
constexpr auto kClassFolders = words("first", "last");
constexpr auto kSamplings = words("fair", "quick");
constexpr auto kDateOrderWords = words("day_first", "month_first", "year_first");

struct Letter {
  /// The allowed characters. If it is empty, any that can separate the cells of a line is allowed.
  std::string_view allowed;
  std::string_view wanted;

  void read(const Value& value, char& field) const {
    std::string text = value.as_text().value_or("");
    if (text == "tab" || text == "\\t") text = "\t";
    const bool is_allowed = allowed.empty() ? text.find_first_of("\"\r\n") == std::string::npos
                                            : allowed.find(text) != std::string_view::npos;
    if (text.size() != 1 || !is_allowed) refuse_as_not(value, wanted);
    field = text.front();
  }
  static Value write(char field) { return Name::write({&field, 1}); }
};

struct SourceForm {
  static void read(const Value& value, Source& field) {
    if (value.type != Value::Type::table) return ListOf<form::Path>{}.read(value, field.patterns);
    for (const Value& file : value.items) form::Path::read(file, field.by_feature[file.key]);
  }

  static Value write(const Source& field) {
    if (!field.patterns.empty()) return ListOf<form::Path>{}.write(field.patterns);
    Value table{.type = Value::Type::table};
    for (const auto& [feature, path] : field.by_feature)
      table.items.emplace_back(Name::write(path)).key = feature;
    return table;
  }
};

constexpr Real kHeldOut{.least = 0, .most = 1, .open_below = true, .open_above = true};

void describe_holdout(Table& table, Holdout& holdout) {
  table.required("fraction", holdout.fraction, kHeldOut);
  table.optional("by", holdout.by, Choice{kHoldouts});
  if (table.lacks("by") && table.given("key") != nullptr) holdout.by = Holdout::By::hash;
  table.only_if(
      holdout.by == Holdout::By::hash,
      holdout.by == Holdout::By::last ? "a holdout of the last rows" : "a holdout by place",
      [&] { table.omit_if_default("key", holdout.keys, Keys{}); });
}

/// A table, or just its fraction.
struct HoldoutForm : TableOf<Holdout> {
  constexpr HoldoutForm() : TableOf<Holdout>{describe_holdout} {}

  void read(const Value& value, Holdout& field) const {
    if (value.type == Value::Type::table) return TableOf<Holdout>::read(value, field);
    kHeldOut.read(value, field.fraction);
  }
};

struct EncodingForm : form::Name {
  static void read(const Value& value, std::string& field) {
    Name::read(value, field);
    if (!is_encoding(field)) refuse_as_not(value, R"(a name from `iconv -l`, such as "cp1251")");
  }
};

void describe_folders(Table& table, FolderSpec& spec) {
  table.omit_if_default("partitions", spec.partitions, Flag{}, spec.partitions);
  table.omit_if_default("read_underscored", spec.read_underscored, Flag{});
  table.omit_if_default("skip_other_images", spec.skip_other_images, Flag{});
  table.omit_if_default("class_folder", spec.class_folder, Choice{kClassFolders});
}

void describe_table(Table& table, TableSpec& spec) {
  table.omit_if_default("columns", spec.columns, Keys{});
  table.omit_if_default("comment", spec.comment, Text{});
  table.omit_if_default("missing", spec.missing, ListOf<Text>{});
  table.optional("delimiter", spec.delimiter, Letter{.wanted = R"(one character, or "tab")"});
  table.optional("decimal", spec.decimal, Letter{.allowed = ".,", .wanted = R"("." or ",")"});
  table.optional("header", spec.header, Flag{});
  table.omit_if_default("encoding", spec.encoding, EncodingForm{});
  table.omit_if_default("quotes", spec.quotes, Flag{}, spec.quotes);
  table.optional("escape", spec.escape, Letter{.allowed = "\"\\", .wanted = R"('"' or '\')"});
  table.optional("totals", spec.totals, Flag{});
  table.omit_if_default("literal", spec.literal, Flag{});
  table.omit_if_default("learnt_decimals", spec.learnt_decimals, Text{});
}

}  // namespace

void describe_data(Table& table, DataSpec& data) {
  table.required("train", data.train, SourceForm{});
  table.optional("eval", data.eval, SourceForm{});
  table.optional("holdout", data.holdout, HoldoutForm{});
  if (const Value* train = table.given("train"); train != nullptr && data.train.empty()) {
    refuse(*train, "is empty");
  }
  if (const Value* holdout = table.given("holdout"); holdout != nullptr && !data.eval.empty()) {
    refuse(*holdout, "cannot be used together with data.eval");
  }
  describe_following(table, data);
  table.omit_if_default("exact_spelling", data.exact_spelling, Flag{});
  table.optional("shuffle", data.shuffle, Flag{});
  table.optional("split_files", data.split_files, Flag{});
  table.omit_if_default("file_order", data.file_order, Choice{kFileOrders});
  describe_folders(table, data.folders);
  table.omit_if_default("allow_absent_columns", data.allow_absent_columns, Flag{});
  table.omit_if_default("sampling", data.sampling, Choice{kSamplings});
  table.omit_if_default("allow_leaks", data.allow_leaks, Flag{});
  table.omit_if_default("max_bad_records", data.max_bad_records, kStepsOrNone);
  describe_table(table, data.table);
  table.optional("date_order", data.date_order, Choice{kDateOrderWords});
  table.optional("window", data.window, TableOf<WindowSpec>{describe_window});
}

}  // namespace holdfast
