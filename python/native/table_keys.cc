// The arguments of `holdfast.Embedding`, which are checked as a job file's keys are.

#include "python/native/table_keys.h"

#include "core/job/json_text.h"
#include "core/job/optimizer_schema.h"
#include "core/job/ranges.h"
#include "python/native/c_call.h"

namespace holdfast {
namespace {

/// What RowPolicy::describe needs.
struct PolicyKeys {
  static form::Whole whole(std::uint64_t least, std::uint64_t most) { return {least, most}; }
  void optional(std::string_view key, auto& field, const auto& form) {
    table.optional(key, field, form);
  }

  Table& table;
};

void describe_torch_table(Table& table, TableLayout& layout) {
  table.required("dim", layout.width, kSize);
  table.required("optimizer", layout.optimizer,
                 form::TableOf<OptimizerSpec>{describe_layer_optimizer});
  PolicyKeys keys{table};
  layout.policy.describe(keys);
  table.required("init_range", layout.init_range, kNotNegative);
}

constexpr form::TableOf<TableLayout> kTorchTable{describe_torch_table};

TableLayout torch_table_in(const Json& keys) {
  Value root = parse_json(keys.dump(), "holdfast.Embedding");
  assign_paths(root);
  TableLayout layout{.has_plain_ids = true, .has_torch_rule = true};
  kTorchTable.read(root, layout);
  return layout;
}

}  // namespace

std::vector<TableLayout> torch_tables_in(const Json& tables) {
  std::vector<TableLayout> layouts;
  for (const auto& [name, keys] : tables.items())
    layouts.emplace_back(torch_table_in(keys)).name = name;
  return layouts;
}

/// One table's keys, with every default.
extern "C" char* holdfast_settle_table(const char* text) {
  return answer(text, [](const Json& arguments) {
    return Json::parse(format_json(kTorchTable.write(torch_table_in(arguments.at("keys")))));
  });
}

}  // namespace holdfast
