#include "tests/sim/reference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <ranges>

#include "core/params/initializers.h"
#include "core/params/row_table.h"
#include "tests/sim/disk.h"
#include "worker/subtree_sum.h"

namespace holdfast::sim {
namespace {

/// To bf16's eight significant bits, ties to even, if the job compresses.
std::vector<float> rounded(std::vector<float> values, GradientCompression compression) {
  if (compression == GradientCompression::none) return values;
  for (float& value : values) {
    int exponent = 0;
    const float fraction = std::frexp(value, &exponent);
    value = std::ldexp(std::nearbyint(256 * fraction), exponent - 8);
  }
  return values;
}

/// The tree of docs/architecture.md, written again: the left child is the largest power of two.
std::vector<float> tree_sum(std::span<const std::vector<float>> slices,
                            GradientCompression compression) {
  if (slices.size() == 1) return rounded(slices[0], compression);
  std::size_t half = 1;
  while (2 * half < slices.size()) half *= 2;
  std::vector<float> left = tree_sum(slices.first(half), compression);
  std::vector<float> right = tree_sum(slices.subspan(half), compression);
  if (left.empty()) return right;
  for (std::size_t i = 0; i < right.size(); ++i) left[i] += right[i];
  return rounded(std::move(left), compression);
}

/// The same tree, for each id by itself.
RowSums tree_sum(std::span<const std::vector<Lookup>> slices, std::size_t table,
                 std::size_t width) {
  std::map<RowId, std::pair<std::uint32_t, std::vector<std::vector<float>>>> by_id;
  for (std::size_t lane = 0; lane < slices.size(); ++lane) {
    const RowSums& part = slices[lane][table].gradient;
    for (std::size_t place = 0; place < part.ids.size(); ++place) {
      auto& [occurrences, rows] = by_id[part.ids[place]];
      occurrences += part.occurrences[place];
      rows.resize(slices.size());
      const auto row = std::span(part.values).subspan(place * width, width);
      rows[lane].assign(row.begin(), row.end());
    }
  }
  RowSums sum;
  for (const auto& [id, parts] : by_id) {
    sum.ids.push_back(id);
    sum.occurrences.push_back(parts.first);
    std::ranges::copy(tree_sum(parts.second, GradientCompression::none),
                      std::back_inserter(sum.values));
  }
  return sum;
}

/// Keras's rules for the mean of `parts`. This norm may differ from the product's in its last bits,
/// which change the factor about once in a billion steps.
void clip(const OptimizerSpec& spec, double weight, std::span<const std::span<float>> parts) {
  double squares = 0;
  for (const double value : std::views::join(parts)) squares += value * value;
  const double norm = std::sqrt(squares) / weight;
  for (float& value : std::views::join(parts)) {
    if (spec.clip_norm && norm > *spec.clip_norm)
      value *= static_cast<float>(*spec.clip_norm / norm);
    if (!spec.clip_value) continue;
    const auto limit = static_cast<float>(*spec.clip_value * weight);
    value = std::clamp(value, -limit, limit);
  }
}

std::string miscount_dense(const Toy& toy, std::span<const float> weights,
                           const Progress& progress) {
  const std::uint32_t examples = toy.examples;
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < element_count(toy.layout.tensors[0].shape); ++i) {
    const float count = weights[i] - static_cast<float>(progress.epoch);
    if (weights[i] != weights[i % examples] || (count != 0 && count != 1)) {
      return fmt::format(
          "after {} epochs, weight {} has counted example {} {} times, and weight {} "
          "{} times",
          progress.epoch, i, i % examples, weights[i], i % examples, weights[i % examples]);
    }
    if (i < examples) total += static_cast<std::uint64_t>(weights[i]);
  }
  if (total == progress.examples) return "";
  return fmt::format("the weights have counted {} examples, not {}", total, progress.examples);
}

std::string miscount_rows(const Toy& toy, WeightReader& weights) {
  std::vector<Lookup> lookups = all_lookups(toy);
  weights.look_up({&lookups, 1});
  for (std::uint32_t example = 0; example < toy.examples && !lookups.empty(); ++example) {
    const std::vector<RowId>& ids = lookups.front().gradient.ids;
    const float count =
        lookups.front().rows[std::ranges::find(ids, own_id_of(example)) - ids.begin()];
    if (count == weights.dense()[example]) continue;
    return fmt::format("a row has counted example {} {} times, and the weights {} times", example,
                       count, weights.dense()[example]);
  }
  return "";
}

}  // namespace

std::vector<ToyVersion> calm_versions(const Toy& toy) {
  const Job& job = toy.job;
  const ParameterLayout& layout = toy.layout;
  Toy harmless = toy;
  harmless.deadly_example = harmless.infinite_example = std::nullopt;
  World world(0, {});
  const std::unique_ptr<SliceComputer> computer =
      make_toy_provider(harmless)->open_training(Disk(world));
  Optimizer optimizer(job, layout);
  std::vector<ToyVersion> versions{{.dense = std::vector<float>(layout.size)}};
  initialize_parameters(layout, RandomKey(job.seed).with("weights"), 0, versions[0].dense);
  std::vector<std::vector<float>> state;
  std::vector<std::span<float>> slots;
  for (std::size_t slot = 0; slot < optimizer.slot_count(); ++slot) {
    optimizer.start(slot, 0, slots.emplace_back(state.emplace_back(layout.size)));
  }
  std::vector<float> provided_state(optimizer.state_floats());
  std::vector<RowTable> tables;
  for (const TableLayout& table : layout.tables) tables.emplace_back(job, table, IdRange{}, 0);

  for (Progress at = initial_progress(job.train); !is_finished(at.step, at.epoch, job.train);) {
    if (job.data.follow) computer->use_segment(Segment{.listing = toy.files.at(at.epoch).name});
    std::vector<SliceReport> slices(at.cursors.size());
    std::vector<std::vector<float>> gradients(slices.size());
    std::vector<std::vector<Lookup>> lookups(slices.size());
    const std::vector<float>& weights = versions.back().dense;
    double weight = 0;
    for (std::size_t lane = 0; lane < slices.size(); ++lane) {
      slices[lane].request = next_request(at, lane_at(lane));
      computer->read(0, slices[lane], lookups[lane]);
      if (slices[lane].examples == 0) continue;
      for (std::size_t table = 0; table < tables.size(); ++table) {
        tables[table].read(at.step, lookups[lane][table].gradient.ids, lookups[lane][table].rows);
      }
      gradients[lane].resize(layout.size);
      const RandomKey noise = noise_for(job.seed, slices[lane].request);
      computer->start(0, noise, weights, lookups[lane], gradients[lane]);
      computer->backward_to(0);
      computer->finish(slices[lane]);
      weight += slices[lane].weight;
    }
    std::vector<float> gradient = tree_sum(gradients, job.cluster.compression);
    std::vector<std::span<float>> parts{gradient};
    std::vector<RowSums> rows(tables.size());
    for (std::size_t table = 0; table < tables.size(); ++table) {
      rows[table] = tree_sum(lookups, table, tables[table].width());
      parts.emplace_back(rows[table].values);
    }
    clip(job.optimizer, weight, parts);

    ToyVersion next{.dense = std::vector<float>(layout.size)};
    if (layout.provided_optimizer) {
      next.dense = weights;
      for (float& value : gradient) value *= static_cast<float>(1 / weight);
      computer->update({at.step, gradient, next.dense, provided_state, {true, true}});
    } else {
      optimizer.prepare(at, {.step = at.step + 1}, weight);
      optimizer.apply(
          {.gradient = gradient, .weights = weights, .next_weights = next.dense, .slots = slots});
    }
    for (std::size_t table = 0; table < tables.size(); ++table) {
      tables[table].update(rows[table], weight);
      tables[table].open_snapshot(0);
      tables[table].read_snapshot(std::numeric_limits<std::size_t>::max(),
                                  next.tables.emplace_back());
    }
    advance(at, slices, job.train, layout);
    next.epochs = at.epoch;
    versions.push_back(std::move(next));
  }
  return versions;
}

void CalmWeights::look_up(std::span<std::vector<Lookup>> batches) {
  for (std::size_t index = 0; index < version_.tables.size(); ++index) {
    const TableLayout& table = toy_.layout.tables[index];
    RowSet rows;
    version_.tables[index].for_each(RowOptimizer(toy_.job, table).stride(),
                                    [&](const RowHead& head, std::span<const float> row) {
                                      if (!head.has_row()) return;
                                      rows.ids.push_back(head.id);
                                      std::ranges::copy(row.first(table.width),
                                                        std::back_inserter(rows.values));
                                    });
    for (std::vector<Lookup>& lookups : batches)
      rows.overlay(lookups[index].gradient.ids, lookups[index].rows);
  }
}

std::string miscount(const Toy& toy, WeightReader& weights, const Progress& progress) {
  return miscount_dense(toy, weights.dense(), progress) + miscount_rows(toy, weights);
}

}  // namespace holdfast::sim
