#include "model/layers/node_builder.h"

#include <algorithm>

#include "core/base/text.h"

namespace holdfast {
namespace {

/// The limit is 16 GiB of weights, of which a server keeps several versions.
constexpr std::uint64_t kMaxParameters = 1ULL << 32U;

}  // namespace

const GraphNode& NodeBuilder::input(std::size_t number) const {
  const GraphNode& found = input_or_sequence(number);
  if (found.sequence) {
    refuse("reads {}, a sequence, and only takes a fixed shape; an lstm or gru layer gives one",
           with_shape(found));
  }
  return found;
}

void NodeBuilder::set_shape(Shape shape) {
  if (is_sequence(shape)) node_.sequence = input_or_sequence().sequence;
  node_.shape = std::move(shape);
}

const GraphNode& NodeBuilder::input_or_sequence(std::size_t number) const {
  const GraphNode& found = graph_.nodes[node_.inputs[number]];
  if (holds_ids(found)) {
    refuse("cannot read the ids of {}; an embedding or linear layer turns them into numbers",
           label(found));
  }
  if (holds_boxes(found)) refuse("cannot read the boxes of {}; only an ssd loss can", label(found));
  return found;
}

const GraphNode& NodeBuilder::id_input(std::size_t number) const {
  const GraphNode& found = graph_.nodes[node_.inputs[number]];
  if (!holds_ids(found)) refuse("reads only features of type id, and {} is not one", label(found));
  return found;
}

void NodeBuilder::add_kernel(std::string_view name, Shape shape, Initializer initializer) {
  add_tensor(name, {.shape = std::move(shape), .initializer = initializer, .regularized = true});
}

void NodeBuilder::add_bias(std::string_view name, Shape shape, Initializer initializer) {
  add_tensor(name, {.shape = std::move(shape), .initializer = initializer});
}

void NodeBuilder::add_statistic(std::string_view name, Shape shape, Initializer initializer,
                                const ScheduleSpec& rate) {
  add_tensor(name,
             {.shape = std::move(shape),
              .initializer = initializer,
              .is_statistic = true,
              .optimizer = OptimizerSpec{.type = OptimizerSpec::Type::sgd, .learning_rate = rate}});
}

void NodeBuilder::add_tensor(std::string_view name, Parameter tensor) {
  ParameterLayout& layout = graph_.layout;
  if (static_cast<double>(layout.whole_size()) + rough_size(tensor.shape) > kMaxParameters) {
    refuse("is too large: from {} to shape {} takes the model beyond {} parameters",
           with_shape(graph_.nodes[node_.inputs.front()]), to_string(node_.shape),
           with_commas(kMaxParameters));
  }
  tensor.name = fmt::format("{}.{}", node_.name, name);
  if (!tensor.is_statistic) tensor.optimizer = layer_.optimizer;
  // Frozen tensors are moved behind the others once it is known where those end.
  std::size_t& size = node_.frozen ? layout.frozen_size : layout.size;
  std::vector<Parameter>& tensors = node_.frozen ? layout.frozen : layout.tensors;
  tensor.offset = size;
  const std::size_t padded = element_count(tensor.shape) + kTensorAlignment - 1;
  size += padded - (padded % kTensorAlignment);
  node_.tensors.push_back(tensors.size());
  tensors.push_back(std::move(tensor));
}

void NodeBuilder::add_table(std::size_t width, double init_range, const RowPolicy& policy) {
  graph_.layout.tables.push_back({.name = node_.name,
                                  .width = width,
                                  .init_range = init_range,
                                  .policy = policy,
                                  .optimizer = layer_.optimizer});
  use_table(graph_.layout.tables.size() - 1);
}

void NodeBuilder::share_table(std::string_view owner) {
  const auto found = std::ranges::find(graph_.nodes, owner, &GraphNode::name);
  expect(found != graph_.nodes.end(), "a shared table is an earlier layer's");
  use_table(found->table.value());
}

void NodeBuilder::use_table(std::size_t table) {
  if (node_.frozen) refuse("has a table, which cannot be frozen");
  node_.table = table;
  std::vector<std::size_t>& columns = graph_.layout.tables[table].columns;
  for (std::size_t number = 0; number < input_count(); ++number) {
    const std::size_t column = std::get<FeatureInput>(id_input(number).kind).column;
    if (std::ranges::count(columns, column) == 0) columns.push_back(column);
  }
}

}  // namespace holdfast
