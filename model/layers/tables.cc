#include <vector>

#include "core/base/error.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

/// Finds a layer's ids in the batch, and their rows in the lookup of its table.
class TableReader {
 public:
  explicit TableReader(const LayerContext& context)
      : table_(context.node.table.value()), layout_(context.graph.layout.tables[table_]) {
    for (std::size_t number = 0; number < context.node.inputs.size(); ++number) {
      inputs_.push_back({.column = std::get<FeatureInput>(context.input(number).kind).column,
                         .fields = context.input_width(number)});
    }
  }

  std::size_t input_count() const { return inputs_.size(); }
  std::size_t fields(std::size_t input) const { return inputs_[input].fields; }

  ConstMatrix rows(const Pass& pass) const { return {values(pass).rows, layout_.width}; }
  Matrix gradient(const Pass& pass) const { return {values(pass).gradient, layout_.width}; }

  /// One sum for each field.
  Bags bags(const Pass& pass, std::size_t input) const {
    std::size_t start = 0;
    for (const std::size_t earlier : layout_.columns) {
      if (earlier == inputs_[input].column) break;
      start += pass.batch.columns.at(earlier).ids.size();
    }
    const Column& column = pass.batch.columns.at(inputs_[input].column);
    const std::span<const std::uint32_t> places = lookup(pass).places;
    const std::size_t lengths = pass.batch.size * fields(input);
    expect(column.lengths.size() >= lengths, "a column holds every example");
    expect(start + column.ids.size() <= places.size(), "a lookup has a place for each id");
    return {.lengths = std::span(column.lengths).first(lengths),
            .places = places.subspan(start, column.ids.size()),
            .weights = column.numbers};
  }

 private:
  struct IdColumn {
    std::size_t column = 0;
    std::size_t fields = 0;
  };

  const Lookup& lookup(const Pass& pass) const {
    expect(table_ < pass.lookups.size(), "each table has a lookup");
    return pass.lookups[table_];
  }
  const TableValues& values(const Pass& pass) const {
    expect(table_ < pass.tables.size(), "each table has its rows");
    return pass.tables[table_];
  }

  std::size_t table_;
  TableLayout layout_;
  std::vector<IdColumn> inputs_;
};

class Embedding final : public Layer {
 public:
  Embedding(const LayerContext& context, const EmbeddingSpec& spec)
      : table_(context), combiner_(spec.combiner), y_(context) {}

  Values forward(const Pass& pass, std::span<const Values> /*inputs*/) override {
    for_each_input(pass, [&](const Bags& bags, std::size_t first) {
      pass.device.gather(table_.rows(pass), bags, first, y_.examples(pass));
    });
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> /*inputs*/,
                std::span<float> output_gradient, std::span<float> /*gradient*/) override {
    const ConstMatrix examples(output_gradient, y_.examples(pass).columns());
    for_each_input(pass, [&](const Bags& bags, std::size_t first) {
      pass.device.scatter(examples, bags, first, table_.gradient(pass));
    });
  }

 private:
  /// Calls `visit` with an input's bags, and where their vectors begin in an example.
  template <class Visit>
  void for_each_input(const Pass& pass, const Visit& visit) const {
    std::size_t first = 0;
    for (std::size_t input = 0; input < table_.input_count(); ++input) {
      Bags bags = table_.bags(pass, input);
      bags.is_mean = combiner_ != Combiner::sum;
      bags.is_signed = combiner_ == Combiner::signed_mean;
      visit(bags, first);
      first += table_.fields(input) * y_.width();
    }
  }

  TableReader table_;
  Combiner combiner_;
  ExampleArray y_;
};

class Linear final : public Layer {
 public:
  Linear(const LayerContext& context, const LinearSpec& spec)
      : table_(context),
        bias_(spec.use_bias ? TensorPlace::of(context, 0) : TensorPlace()),
        y_(context),
        term_(context) {}

  Values forward(const Pass& pass, std::span<const Values> /*inputs*/) override {
    pass.device.gather(table_.rows(pass), bags(pass, 0), 0, y_.rows(pass));
    for (std::size_t input = 1; input < table_.input_count(); ++input) {
      pass.device.gather(table_.rows(pass), bags(pass, input), 0, term_.rows(pass));
      pass.device.add(y_.values(pass), term_.values(pass), y_.values(pass));
    }
    if (bias_.count > 0) pass.device.activate(biasing(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> /*inputs*/,
                std::span<float> output_gradient, std::span<float> gradient) override {
    const Matrix rows(output_gradient, y_.width());
    if (bias_.count > 0) pass.device.activation_gradient(biasing(pass), rows, bias_.in(gradient));
    for (std::size_t input = 0; input < table_.input_count(); ++input) {
      pass.device.scatter(rows, bags(pass, input), 0, table_.gradient(pass));
    }
  }

 private:
  /// One sum for each example.
  Bags bags(const Pass& pass, std::size_t input) const {
    Bags whole = table_.bags(pass, input);
    whole.fields_per_bag = table_.fields(input);
    return whole;
  }
  ActivationOp biasing(const Pass& pass) const {
    return {.x = y_.rows(pass), .bias = bias_.in(pass.weights), .y = y_.rows(pass)};
  }

  TableReader table_;
  TensorPlace bias_;
  ExampleArray y_;
  ExampleArray term_;
};

}  // namespace

void plan(const EmbeddingSpec& spec, NodeBuilder& builder) {
  std::int64_t fields = 0;
  for (std::size_t number = 0; number < builder.input_count(); ++number) {
    fields += builder.id_input(number).shape.back();
  }
  builder.set_shape({fields, spec.dim});
  if (spec.table.empty()) {
    builder.add_table(spec.dim, spec.init_range, spec.policy);
  } else {
    builder.share_table(spec.table);
  }
}

std::unique_ptr<Layer> make_layer(const EmbeddingSpec& spec, const LayerContext& context) {
  return std::make_unique<Embedding>(context, spec);
}

void plan(const LinearSpec& spec, NodeBuilder& builder) {
  builder.set_shape({spec.units});
  builder.add_table(spec.units, 0, spec.policy);
  if (spec.use_bias) builder.add_bias("bias", {spec.units});
}

std::unique_ptr<Layer> make_layer(const LinearSpec& spec, const LayerContext& context) {
  return std::make_unique<Linear>(context, spec);
}

}  // namespace holdfast
