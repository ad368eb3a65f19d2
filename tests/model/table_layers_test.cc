#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "compute/cpu/cpu_device.h"
#include "core/job/features.h"
#include "core/job/job_file.h"
#include "model/id_finder.h"
#include "model/model.h"
#include "model/network.h"
#include "tests/model/sample_jobs.h"
#include "tests/support/files.h"
#include "tests/support/floats.h"

namespace holdfast::table_layers_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using Floats = std::vector<float>;

constexpr std::size_t kPair = 0;
constexpr std::size_t kTags = 1;
constexpr std::size_t kX = 2;
constexpr std::size_t kExamples = 6;
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

constexpr std::string_view kHead = R"({ type = "flatten" }, { type = "dense", units = 1 })";
/// Every layer of ids and of their vectors, with a shared table and several readers of most.
constexpr std::string_view kEverything = R"(
  { type = "embedding", name = "a", input = ["tags", "pair"], dim = 3 },
  { type = "embedding", name = "b", input = "tags", table = "a", combiner = "sum" },
  { type = "linear", name = "wide", input = ["pair", "tags"] },
  { type = "fm", name = "fm", input = ["a", "x", "b"] },
  { type = "dot_interaction", name = "dots", input = "a" },
  { type = "flatten", name = "flat", input = "b" },
  { type = "cross", name = "crossed", depth = 2 },
  { type = "concat", input = ["wide", "fm", "dots", "crossed", "flat"] },
  { type = "dense", units = 1 })";

Job job_of(std::string_view layers, std::string_view target = "y") {
  constexpr std::string_view kData = R"(
    data.train = "table.csv"
    [features]
    pair = { type = "id", from = ["p", "q"] }
    tags = { type = "id", separator = "|", weights = "w" }
    x = { type = "number", shape = [3] }
    y = { type = "number" }
  )";
  const ScratchFolder folder;
  write_file(folder / "job.toml", fmt::format(R"({}[model]
    layers = [{}]
    loss = {{ type = "mean_squared_error", target = "{}" }})",
                                              kData, layers, target));
  return load_job(folder / "job.toml");
}

Job with_head(std::string_view layers) { return job_of(fmt::format("{}, {}", layers, kHead)); }

/// Fields have up to three ids, of seven that both features share.
Batch batch_of(const Job& job, std::size_t size, std::uint64_t seed) {
  RandomStream random{RandomKey(seed)};
  Batch batch{.size = size, .columns = std::vector<Column>(job.features.size())};
  for (const std::size_t feature : {kPair, kTags}) {
    Column& column = batch.columns[feature];
    column.lengths.resize(size * field_count(job.features[feature]));
    for (std::uint32_t& length : column.lengths) {
      length = static_cast<std::uint32_t>(random.below(4));
      for (std::uint32_t i = 0; i < length; ++i) {
        column.ids.push_back(RandomKey(0).bits(random.below(7)));
        if (feature == kTags) column.numbers.push_back(static_cast<float>(0.2 + random.uniform()));
      }
    }
  }
  batch.columns[kX].numbers = random_floats(3 * size, seed);
  batch.columns.back().numbers = random_floats(size, seed + 1);
  return batch;
}

/// The same in every table of that width.
Floats row_of(RowId id, std::size_t width) { return random_floats(width, id, 0.5); }

struct Trial {
  explicit Trial(const Job& of) : Trial(of, batch_of(of, kExamples, 1)) {}
  Trial(const Job& of, Batch examples)
      : job(of),
        layout(describe_model(job).layout),
        batch(std::move(examples)),
        weights(random_weights(layout, 2)),
        gradient(layout.size, kNaN) {
    IdFinder().find(layout.tables, batch, lookups);
    for (std::size_t table = 0; table < lookups.size(); ++table) {
      auto row = lookups[table].rows.begin();
      for (const RowId id : lookups[table].gradient.ids) {
        row = std::ranges::copy(row_of(id, layout.tables[table].width), row).out;
      }
      lookups[table].gradient.values.assign(5, kNaN);
    }
  }

  double compute(Trainable& model) {
    return model.compute(batch, RandomKey(3), weights, lookups, gradient).loss;
  }

  /// That of the flat vector, and then of each table's rows.
  Floats whole_gradient(Trainable& model) {
    compute(model);
    Floats all = gradient;
    for (const Lookup& lookup : lookups) {
      std::ranges::copy(lookup.gradient.values, std::back_inserter(all));
    }
    return all;
  }
  Floats whole_gradient() { return whole_gradient(*make_trainable(job)); }

  /// Runs only what the layer needs.
  Floats result_of(std::size_t layer) {
    const auto device = make_cpu_device(1);
    Network network(build_graph(job), *device);
    const std::size_t node = network.graph().layers.at(layer);
    network.infer(batch, weights, lookups, ancestry(network.graph(), {node}));
    const std::span<const float> values = network.result(node).values();
    return {values.begin(), values.end()};
  }

  std::span<const float> tensor(std::string_view name) const {
    const Parameter& found = *std::ranges::find(layout.tensors, name, &Parameter::name);
    return std::span(weights).subspan(found.offset, element_count(found.shape));
  }

  /// The weighted sum or mean of a field's rows, worked out plainly.
  Floats pooled(std::size_t feature, std::size_t field, std::size_t width, bool is_mean) const {
    const Column& column = batch.columns[feature];
    const std::span<const std::uint32_t> earlier = std::span(column.lengths).first(field);
    const std::size_t first = std::accumulate(earlier.begin(), earlier.end(), std::size_t{0});
    Floats sum(width);
    float total = 0;
    for (std::size_t i = first; i < first + column.lengths[field]; ++i) {
      const float weight = column.numbers.empty() ? 1 : column.numbers[i];
      const Floats row = row_of(column.ids[i], width);
      for (std::size_t k = 0; k < width; ++k) sum[k] += weight * row[k];
      total += weight;
    }
    for (float& value : sum) value /= is_mean && total != 0 ? total : 1;
    return sum;
  }

  /// Of the fields of `tags` and `pair`, in that order.
  std::vector<Floats> vectors(std::size_t example, std::size_t width, bool is_mean) const {
    return {pooled(kTags, example, width, is_mean), pooled(kPair, 2 * example, width, is_mean),
            pooled(kPair, (2 * example) + 1, width, is_mean)};
  }

  Floats x(std::size_t example) const {
    const auto values = std::span(batch.columns[kX].numbers).subspan(3 * example, 3);
    return {values.begin(), values.end()};
  }

  Job job;
  ParameterLayout layout;
  Batch batch;
  Floats weights;
  Floats gradient;
  std::vector<Lookup> lookups;
};

auto is_near(const Floats& expected) { return Pointwise(FloatNear(1e-5F), expected); }

void append(Floats& all, const Floats& more) { all.insert(all.end(), more.begin(), more.end()); }

float dot(const Floats& a, const Floats& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
}

Floats times(const Floats& x, std::span<const float> kernel) {
  Floats y(kernel.size() / x.size());
  for (std::size_t i = 0; i < kernel.size(); ++i) y[i % y.size()] += x[i / y.size()] * kernel[i];
  return y;
}

TEST(Embedding, IsTheWeightedMeanOrSumOfEachFieldsRows) {
  for (const bool is_mean : {true, false}) {
    Trial trial(with_head(fmt::format(
        R"({{ type = "embedding", input = ["tags", "pair"], dim = 5, combiner = "{}" }})",
        is_mean ? "mean" : "sum")));
    ASSERT_THAT(trial.batch.columns[kPair].lengths, testing::IsSupersetOf({0U, 1U, 3U}));
    Floats expected;
    for (std::size_t example = 0; example < kExamples; ++example) {
      for (const Floats& vector : trial.vectors(example, 5, is_mean)) append(expected, vector);
    }
    EXPECT_THAT(trial.result_of(0), is_near(expected));
  }
}

TEST(Embedding, OfASharedTableNeedsOnlyItsOwnColumns) {
  const Job job = job_of(R"({ type = "embedding", name = "a", input = "pair", dim = 2 },
                            { type = "embedding", name = "b", input = "tags", table = "a" },
                            { type = "fm", input = ["a", "b"] })");
  Trial whole(job);
  Floats expected;
  for (std::size_t example = 0; example < kExamples; ++example) {
    append(expected, whole.pooled(kTags, example, 2, true));
  }
  EXPECT_THAT(whole.result_of(1), is_near(expected));
  whole.batch.columns[kPair] = {};
  EXPECT_THAT(Trial(job, whole.batch).result_of(1), is_near(expected));
}

TEST(Linear, SumsAllRowsAndItsBias) {
  Trial trial(with_head(R"({ type = "linear", name = "w", input = ["pair", "tags"], units = 2 })"));
  Floats expected;
  for (std::size_t example = 0; example < kExamples; ++example) {
    for (std::size_t unit = 0; unit < 2; ++unit) {
      expected.push_back(trial.tensor("w.bias")[unit]);
      for (const Floats& vector : trial.vectors(example, 2, false)) expected.back() += vector[unit];
    }
  }
  EXPECT_THAT(trial.result_of(0), is_near(expected));
}

TEST(Interactions, PairTheVectorsOfAllInputs) {
  Trial trial(with_head(R"({ type = "embedding", name = "e", input = ["tags", "pair"], dim = 3 },
                           { type = "dot_interaction", name = "dots", input = ["x", "e"] },
                           { type = "fm", name = "fm", input = ["x", "e"] },
                           { type = "concat", input = ["dots", "fm"] })"));
  Floats dots;
  Floats sums;
  for (std::size_t example = 0; example < kExamples; ++example) {
    const Floats x = trial.x(example);
    const std::vector<Floats> e = trial.vectors(example, 3, true);
    const Floats pairs{dot(e[0], x), dot(e[1], x),    dot(e[1], e[0]),
                       dot(e[2], x), dot(e[2], e[0]), dot(e[2], e[1])};
    append(dots, pairs);
    sums.push_back(std::accumulate(pairs.begin(), pairs.end(), 0.0F));
  }
  EXPECT_THAT(trial.result_of(1), is_near(dots));
  EXPECT_THAT(trial.result_of(2), is_near(sums));
}

TEST(Cross, FollowsItsDefinitionAtFullAndLowRank) {
  for (const bool is_low : {false, true}) {
    Trial trial(
        with_head(fmt::format(R"({{ type = "cross", name = "c", input = "x", depth = 3{} }})",
                              is_low ? ", rank = 2" : "")));
    Floats expected;
    for (std::size_t example = 0; example < kExamples; ++example) {
      Floats x = trial.x(example);
      for (int level = 1; level <= 3; ++level) {
        const auto tensor = [&](const char* name) {
          return trial.tensor(fmt::format("c.{}_{}", name, level));
        };
        const Floats z =
            is_low ? times(times(x, tensor("down")), tensor("up")) : times(x, tensor("kernel"));
        for (std::size_t i = 0; i < 3; ++i)
          x[i] += trial.x(example)[i] * (z[i] + tensor("bias")[i]);
      }
      append(expected, x);
    }
    EXPECT_THAT(trial.result_of(0), is_near(expected));
  }
}

void expect_finite_differences(const Job& job) {
  Trial trial(job);
  const auto model = make_trainable(job);
  const Floats gradient = trial.whole_gradient(*model);
  const double norm = std::sqrt(dot(gradient, gradient));
  ASSERT_GT(norm, 0.05);
  std::vector<std::span<float>> parts{trial.weights};
  for (Lookup& lookup : trial.lookups) parts.emplace_back(lookup.rows);
  constexpr float kStep = 1.0F / 512;
  std::size_t index = 0;
  for (const std::span<float> part : parts) {
    for (float& value : part) {
      const float middle = std::exchange(value, value + kStep);
      const double above = trial.compute(*model);
      value = middle - kStep;
      const double below = trial.compute(*model);
      value = middle;
      ASSERT_NEAR(gradient.at(index), (above - below) / (2 * kStep), 1e-3 * norm) << index;
      ++index;
    }
  }
  EXPECT_EQ(index, gradient.size());
}

TEST(Gradients, OfEachLayerOfIdsAndInteractions) {
  const std::string vectors =
      R"({ type = "embedding", name = "e", input = ["tags", "pair"], dim = 3 })";
  for (const std::string& layers : std::vector<std::string>{
           vectors,
           R"({ type = "embedding", input = ["tags", "tags"], dim = 21, combiner = "sum" })",
           R"({ type = "linear", input = ["pair", "tags"], units = 2 })",
           vectors + R"(, { type = "fm" })",
           vectors + R"(, { type = "fm", input = ["e", "x", "e"] })",
           vectors + R"(, { type = "dot_interaction" })",
           vectors + R"(, { type = "dot_interaction", input = ["x", "e"] })",
           vectors + R"(, { type = "flatten" }, { type = "cross", depth = 2 })",
           vectors + R"(, { type = "flatten" }, { type = "cross", depth = 3, rank = 2 })",
           R"({ type = "cross", input = "x" })"}) {
    SCOPED_TRACE(layers);
    expect_finite_differences(with_head(layers));
  }
}

TEST(Gradients, OfSharedTablesAndBranches) { expect_finite_differences(job_of(kEverything)); }

TEST(Gradients, OfAModelWithNoDenseTensor) {
  const Job job = job_of(R"({ type = "linear", input = "tags", use_bias = false })");
  EXPECT_EQ(describe_model(job).layout.size, kTensorAlignment);
  expect_finite_differences(job);
}

TEST(TableLayers, TakeABatchWithNoIdAndWeightsThatSumToZero) {
  const Job job = job_of(kEverything);
  Batch batch = batch_of(job, 1, 1);
  batch.columns[kPair] = {.lengths = {0, 0}};
  batch.columns[kTags] = {.lengths = {0}};
  Trial empty(job, batch);
  EXPECT_EQ(empty.whole_gradient().size(), empty.layout.size);
  EXPECT_EQ(empty.result_of(0), Floats(9));

  batch.columns[kTags] = {.numbers = {1, -1}, .lengths = {2}, .ids = {1, 2}};
  Job signed_job = job;
  std::get<EmbeddingSpec>(signed_job.model.layers[0].kind).combiner = Combiner::signed_mean;
  Trial cancelled(signed_job, batch);
  EXPECT_EQ(cancelled.result_of(0), Floats(9));
  for (const float slope : cancelled.whole_gradient()) EXPECT_TRUE(std::isfinite(slope));
}

TEST(TableLayers, DivideAMeanByTheMagnitudesOfItsWeights) {
  const Job job = job_of(kEverything);
  Batch batch = batch_of(job, 1, 1);
  batch.columns[kTags] = {.numbers = {3, -2.9F}, .lengths = {2}, .ids = {1, 2}};
  Trial trial(job, batch);
  EXPECT_NEAR(trial.result_of(0)[0], ((3 * row_of(1, 3)[0]) - (2.9 * row_of(2, 3)[0])) / 5.9, 1e-6);
}

TEST(TableLayers, GiveTheSameBytesWhateverCameBefore) {
  const Job job = job_of(kEverything);
  const auto used = make_trainable(job);
  for (const std::size_t size : {40U, 1U}) {
    Trial garbage(job, batch_of(job, size, 9));
    std::ranges::fill(garbage.weights, kNaN);
    for (Lookup& lookup : garbage.lookups) std::ranges::fill(lookup.rows, kNaN);
    garbage.compute(*used);
    EXPECT_TRUE(same_bytes(Trial(job).whole_gradient(*used), Trial(job).whole_gradient()));
  }
}

TEST(TableLayers, AreLaidOutWithTheirColumnsPoliciesAndOptimizers) {
  const ModelSummary summary = describe_model(job_of(R"(
    { type = "embedding", name = "a", input = "tags", dim = 4, init_range = 0.5, min_count = 3 },
    { type = "embedding", name = "b", input = ["pair", "tags"], table = "a" },
    { type = "embedding", name = "c", input = "pair", table = "b" },
    { type = "fm", name = "fm", input = ["a", "b", "c"] },
    { type = "linear", name = "w", input = "pair", expire_after_steps = 7, optimizer.type = "ftrl" },
    { type = "add", input = ["fm", "w"] })"));
  ASSERT_EQ(summary.layout.tables.size(), 2);
  const TableLayout& shared = summary.layout.tables[0];
  EXPECT_EQ(shared.name, "a");
  EXPECT_EQ(shared.width, 4);
  EXPECT_EQ(shared.init_range, 0.5);
  EXPECT_EQ(shared.policy.min_count, 3);
  EXPECT_FALSE(shared.optimizer);
  EXPECT_THAT(shared.columns, ElementsAre(kTags, kPair));
  EXPECT_EQ(summary.layers[1].shape, (Shape{3, 4}));
  EXPECT_EQ(summary.layers[2].table, 0);

  const TableLayout& wide = summary.layout.tables[1];
  EXPECT_EQ(wide.init_range, 0);
  EXPECT_EQ(wide.policy.expire_after_steps, 7);
  EXPECT_EQ(wide.optimizer.value().type, OptimizerSpec::Type::ftrl);
  EXPECT_EQ(summary.layout.tensors.at(0).optimizer.value().type, OptimizerSpec::Type::ftrl);
}

TEST(TableLayers, RefuseInputsThatDoNotSuitThem) {
  const std::string vectors = R"({ type = "embedding", name = "e", input = "pair", dim = 4 }, )";
  const std::vector<std::pair<std::string, std::string_view>> cases = {
      {R"({ type = "dense", name = "d", input = "pair", units = 1 })",
       R"(layer "d" cannot read the ids of feature "pair"; an embedding or linear layer)"},
      {R"({ type = "concat", input = ["x", "tags"] })", R"(the ids of feature "tags")"},
      {R"({ type = "embedding", input = "x", dim = 2 })", R"(id, and feature "x" is not one)"},
      {vectors + R"({ type = "linear" })", R"(id, and layer "e" is not one)"},
      {vectors + R"({ type = "fm", input = ["e", "x"] })", "their last axes must be equal"},
      {vectors + R"({ type = "cross" })", "put a flatten layer before it"},
      {R"({ type = "dot_interaction", input = "x" })", "needs two or more vectors"},
      {R"({ type = "cross", input = "x", rank = 16000000, depth = 64 })", "is too large"},
  };
  for (const auto& [layers, message] : cases) {
    const Job job = with_head(layers);
    EXPECT_THAT(refusal_of([&] { describe_model(job); }), HasSubstr(message));
  }
  const Job job = job_of(R"({ type = "linear", input = "pair" })", "tags");
  EXPECT_THAT(refusal_of([&] { describe_model(job); }),
              AllOf(HasSubstr("\"tags\""), HasSubstr("cannot be a target")));
}

}  // namespace
}  // namespace holdfast::table_layers_test
