#include "model/predict/chosen_layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/value.h"

namespace holdfast {
namespace {

/// Leaves only the nodes that the outputs are made from.
void drop_unread_nodes(Graph& graph) {
  const std::vector<bool> is_read = ancestry(graph, graph.outputs);
  std::vector<std::size_t> new_places(is_read.size());
  std::vector<GraphNode> kept;
  for (std::size_t place = 0; place < is_read.size(); ++place) {
    if (!is_read[place]) continue;
    new_places[place] = kept.size();
    GraphNode& node = kept.emplace_back(std::move(graph.nodes[place]));
    for (std::size_t& input : node.inputs) input = new_places[input];
  }
  graph.nodes = std::move(kept);
  for (std::size_t& output : graph.outputs) output = new_places[output];
}

/// Leaves only the tables that the nodes read, each with the columns that they look up in it.
void drop_unread_tables(Graph& graph) {
  const std::vector<TableLayout> all = std::exchange(graph.layout.tables, {});
  std::vector<TableLayout>& kept = graph.layout.tables;
  for (GraphNode& node : graph.nodes) {
    if (!node.table) continue;
    const TableLayout& table = all[*node.table];
    node.table = std::ranges::find(kept, table.name, &TableLayout::name) - kept.begin();
    if (*node.table == kept.size()) kept.emplace_back(table).columns.clear();
    std::vector<std::size_t>& columns = kept[*node.table].columns;
    for (const std::size_t input : node.inputs) {
      const std::size_t column = std::get<FeatureInput>(graph.nodes[input].kind).column;
      if (std::ranges::count(columns, column) == 0) columns.push_back(column);
    }
  }
}

}  // namespace

const LayerSpec& layer_called(const ModelSpec& model, const std::string& name) {
  const auto same = std::ranges::find(model.layers, name, &LayerSpec::name);
  if (same != model.layers.end()) return *same;
  std::vector<std::string> names;
  for (const LayerSpec& layer : std::views::reverse(model.layers)) {
    if (layer.name.starts_with(name + ".")) return layer;
    names.push_back(layer.name);
  }
  throw InputError(printable(fmt::format("the model has no layer {}; the nearest is {}",
                                         in_quotes(name), in_quotes(*nearest(name, names)))));
}

void choose_layers(TrainedModel& model, std::span<const std::string> names) {
  if (names.empty()) return;
  std::vector<std::string>& chosen = model.job.model.chosen_layers;
  chosen.clear();
  for (const std::string& name : names) {
    const std::string& own = layer_called(model.job.model, name).name;
    if (std::ranges::count(chosen, own) == 0) chosen.push_back(own);
  }
  std::erase_if(model.job.features, [](const FeatureSpec& feature) {
    return std::holds_alternative<PassthroughFeature>(feature.kind);
  });
  model.layout = prediction_graph(model.job).layout;
}

Graph prediction_graph(const Job& job) {
  Graph graph = build_graph(job);
  if (job.model.chosen_layers.empty()) return graph;
  graph.outputs.clear();
  for (const std::string& name : job.model.chosen_layers) {
    const std::size_t place =
        graph.layers[&layer_called(job.model, name) - job.model.layers.data()];
    if (graph.nodes[place].sequence) {
      throw InputError(
          fmt::format("{} is a sequence of any length, and a prediction needs a fixed shape",
                      label(graph.nodes[place])));
    }
    graph.outputs.push_back(place);
  }
  graph.layers.clear();
  graph.losses.clear();
  drop_unread_nodes(graph);
  drop_unread_tables(graph);
  return graph;
}

}  // namespace holdfast
