#include "model/predict/table_field.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/value.h"
#include "model/graph.h"
#include "model/predict/chosen_layers.h"

namespace holdfast {
namespace {

std::vector<TableField> table_fields_of(const Job& job) {
  const Graph graph = build_graph(job);
  std::vector<TableField> fields;
  for (const GraphNode& node : graph.nodes) {
    if (!node.table) continue;
    for (const std::size_t input : node.inputs) {
      const FeatureSpec& feature =
          job.features[std::get<FeatureInput>(graph.nodes[input].kind).column];
      for (std::size_t field = 0; field < field_count(feature); ++field) {
        fields.push_back({node.name, graph.layout.tables[*node.table], feature, field});
      }
    }
  }
  return fields;
}

/// A feature's own name comes before another's key.
std::vector<TableField> fields_called(std::span<const TableField> fields, const std::string& name) {
  std::vector<TableField> by_feature;
  std::vector<TableField> by_key;
  for (const TableField& one : fields) {
    if (one.feature.name == name) by_feature.push_back(one);
    if (one.feature.from.empty()) continue;
    const std::string& key = one.feature.from[one.field];
    if (key == name || one.feature.name + "." + key == name) by_key.push_back(one);
  }
  return by_feature.empty() ? by_key : by_feature;
}

[[noreturn]] void refuse_with_choices(std::string_view problem,
                                      std::span<const TableField> fields) {
  constexpr std::size_t kShown = 12;
  std::vector<std::string> choices;
  for (const TableField& one : fields.first(std::min(fields.size(), kShown))) {
    choices.push_back(fmt::format("--layer {} --feature {}", one.layer, one.name()));
  }
  if (fields.size() > kShown) choices.push_back(fmt::format("and {} more", fields.size() - kShown));
  throw InputError(printable(fmt::format(
      "{}; give {}{}", problem, fields.size() > 1 ? "one of: " : "", fmt::join(choices, ", "))));
}

}  // namespace

std::string TableField::name() const {
  return field_count(feature) == 1 ? feature.name : feature.name + "." + feature.from[field];
}

TableField find_table_field(const Job& job, const std::string& layer, const std::string& feature) {
  std::vector<TableField> fields = table_fields_of(job);
  if (fields.empty()) {
    throw InputError(
        "the model has no embedding or linear layer, and so no table of vectors; `holdfast predict "
        "--layer NAME` gives the output of any layer");
  }
  if (!layer.empty()) {
    const std::string& own = layer_called(job.model, layer).name;
    std::erase_if(fields, [&](const TableField& one) { return one.layer != own; });
    if (fields.empty()) {
      throw InputError(printable(
          fmt::format("layer {} has no table; `holdfast predict --layer {}` gives its output",
                      in_quotes(own), layer)));
    }
  }
  if (!feature.empty()) {
    std::vector<TableField> called = fields_called(fields, feature);
    if (called.empty()) {
      refuse_with_choices(
          fmt::format("{} {}",
                      layer.empty() ? "no layer with a table reads"
                                    : fmt::format("layer {} does not read", in_quotes(layer)),
                      in_quotes(feature)),
          fields);
    }
    fields = std::move(called);
  }
  // Layers that share a table have the same vectors.
  const bool are_alike = std::ranges::all_of(fields, [&](const TableField& one) {
    return one.table.name == fields.front().table.name && one.name() == fields.front().name();
  });
  if (!are_alike) refuse_with_choices("several kinds of vector fit", fields);
  return fields.front();
}

}  // namespace holdfast
