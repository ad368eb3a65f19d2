#include "model/model_json.h"

#include <fmt/core.h>

#include <array>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "core/job/json_text.h"
#include "core/job/value.h"

namespace holdfast {
namespace {

Value empty_table() { return {.type = Value::Type::table}; }

/// The keys of `[data]` that say how to read a table, and how to cut it into examples.
constexpr std::array kTableKeys = {"columns",         "comment",        "missing",   "delimiter",
                                   "decimal",         "header",         "encoding",  "quotes",
                                   "window",          "file_order",     "escape",    "literal",
                                   "learnt_decimals", "exact_spelling", "date_order"};

Value table_keys(const Value& data) {
  Value kept = empty_table();
  for (const std::string_view key : kTableKeys) {
    if (const Value* value = data.find(key)) kept.set(key, *value);
  }
  return kept;
}

}  // namespace

std::string model_json(const Job& job) {
  const Value whole = parse_json(to_json(job), "the job");
  Value kept = empty_table();
  kept.set("format_version", {.type = Value::Type::integer, .number = kFormatVersion});
  kept.set("features", whole.at("features"));
  kept.set("model", whole.at("model"));
  if (Value data = table_keys(whole.at("data")); !data.items.empty())
    kept.set("data", std::move(data));
  return format_json(kept) + "\n";
}

Job job_from_model_json(std::string_view json, std::string_view origin) {
  const Value exported = parse_json(json, origin);
  const auto member = [&](std::string_view key) -> const Value& {
    if (const Value* found = exported.find(key)) return *found;
    throw InputError(fmt::format("{}: not an exported model: it has no \"{}\"", origin, key));
  };
  const Value& version = member("format_version");
  if (member("features").type != Value::Type::table) {
    throw InputError(fmt::format("{}: \"features\" must be an object", origin));
  }
  Value whole = empty_table();
  whole.set("features", member("features"));
  whole.set("model", member("model"));
  const Value* data = exported.find("data");
  // The job's reader wants training data, and an export names none.
  whole.set("data", data != nullptr ? table_keys(*data) : empty_table())
      .set("train", {.type = Value::Type::text, .text = "/"});
  Job job = stored_job_from_json(format_json(whole), origin, version.number);
  job.data.train = {};
  return job;
}

}  // namespace holdfast
