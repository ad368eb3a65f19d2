#include "tests/sim/toy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "core/base/error.h"
#include "core/params/row_table.h"
#include "tests/sim/process.h"

namespace holdfast::sim {
namespace {

constexpr std::size_t kOwnColumn = 2;
constexpr std::size_t kSharedColumn = 3;
constexpr std::uint64_t kSharedIds = 23;

RowId id_of(std::uint64_t number) { return RandomKey(0).bits(number); }

/// Each example has an id of its own, and two that it shares with others in changing company.
void add_ids(std::uint32_t example, std::uint64_t epoch, Batch& batch) {
  batch.columns[kOwnColumn].ids.push_back(id_of(example));
  batch.columns[kOwnColumn].lengths.push_back(1);
  batch.columns[kSharedColumn].ids.push_back(id_of(example % 3));
  batch.columns[kSharedColumn].ids.push_back(id_of((example + epoch) % kSharedIds));
  batch.columns[kSharedColumn].lengths.push_back(2);
}

/// Of so different sizes that another order of addition gives other bytes.
float wild_number(RandomKey key, std::size_t index) {
  return std::ldexp(static_cast<float>(key.uniform(index) - 0.5),
                    -static_cast<int>(key.bits(index) % 8));
}

class ToyData final : public Dataset {
 public:
  explicit ToyData(const Toy& toy) : toy_(toy) {}

  Cursor read(const SliceRequest& request, Batch& batch) override {
    batch = {.columns = {{}, {}, {}, {}}};
    Cursor next = request.from;
    std::uint64_t seen = 0;
    const auto lane = static_cast<std::uint32_t>(request.lane);
    const std::uint32_t stride = toy_.has_even_lanes ? request.lanes : 1;
    for (std::uint32_t example = lane % stride; example < toy_.examples; example += stride) {
      if (lane_of(example, request.lanes) != lane) continue;
      if (seen++ < request.from.taken || batch.size == request.examples) continue;
      ++batch.size;
      ++next.taken;
      batch.columns[0].numbers.push_back(static_cast<float>(example));
      batch.columns[1].numbers.push_back(static_cast<float>(next.epoch));
      add_ids(example, next.epoch, batch);
    }
    next.dry = next.taken == seen;
    return next;
  }

 private:
  std::uint32_t lane_of(std::uint32_t example, std::uint32_t lanes) const {
    return !toy_.has_even_lanes && example % 3 == 0 ? 0 : example % lanes;
  }

  const Toy& toy_;
};

class ToyModel final : public Trainable {
 public:
  ToyModel(const Toy& toy, bool is_faulty) : toy_(toy), is_faulty_(is_faulty) {}

  SliceLoss compute(const Batch& batch, RandomKey noise, std::span<const float> weights,
                    std::span<Lookup> lookups, std::span<float> gradient) override {
    std::ranges::fill(gradient, 0.0F);
    const bool is_sync = toy_.job.train.mode == Mode::sync;
    const bool is_last_epoch =
        batch.columns[1].numbers[0] + 1 == static_cast<float>(*toy_.job.train.epochs);
    SliceLoss loss{.loss = 1, .weight = is_sync ? static_cast<double>(batch.size) : 1};
    RandomKey key = noise.with(hash_bytes(std::as_bytes(weights)));
    for (Lookup& lookup : lookups) {
      key = key.with(hash_bytes(std::as_bytes(std::span(lookup.rows))));
      std::vector<float>& values = lookup.gradient.values;
      values.resize(lookup.rows.size());
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = is_sync ? wild_number(key, i) : -1;
    }
    const std::size_t used = element_count(toy_.layout.tensors[0].shape);
    for (const float number : batch.columns[0].numbers) {
      const auto example = static_cast<std::uint32_t>(number);
      if (is_faulty_ || (is_last_epoch && example == toy_.deadly_example)) {
        throw Crash{"was killed by signal 11"};
      }
      if (is_last_epoch && example == toy_.infinite_example) {
        loss.loss = gradient[0] = std::numeric_limits<float>::infinity();
      }
      const RandomKey own = key.with(example);
      for (std::size_t i = 0; i < used; ++i) {
        if (is_sync) {
          gradient[i] += wild_number(own, i);
        } else if (i % toy_.examples == example) {
          gradient[i] -= 1;
        }
      }
    }
    return loss;
  }

  /// What it has not reached is garbage until then.
  void start(const Batch& batch, RandomKey noise, std::span<const float> weights,
             std::span<Lookup> lookups, std::span<float> gradient) override {
    whole_.resize(gradient.size());
    unwritten_ = gradient;
    std::ranges::fill(gradient, 7.0F);
    loss_ = compute(batch, noise, weights, lookups, whole_);
  }

  std::size_t backward_to(std::size_t offset) override {
    const std::size_t reached = offset - std::min<std::size_t>(offset, 5);
    std::copy_n(&whole_[reached], unwritten_.size() - reached, &unwritten_[reached]);
    unwritten_ = unwritten_.first(reached);
    return reached;
  }

  SliceLoss finish() override { return loss_; }

 private:
  SliceLoss loss_;
  std::vector<float> whole_;
  std::span<float> unwritten_;
  const Toy& toy_;
  bool is_faulty_;
};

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
    if (slices[lane].empty()) continue;
    const RowSums& part = slices[lane][table].gradient;
    for (std::size_t place = 0; place < part.ids.size(); ++place) {
      auto& [sightings, rows] = by_id[part.ids[place]];
      sightings += part.sightings[place];
      rows.resize(slices.size());
      const auto row = std::span(part.values).subspan(place * width, width);
      rows[lane].assign(row.begin(), row.end());
    }
  }
  RowSums sum;
  for (const auto& [id, parts] : by_id) {
    sum.ids.push_back(id);
    sum.sightings.push_back(parts.first);
    std::ranges::copy(tree_sum(parts.second, GradientCompression::none),
                      std::back_inserter(sum.values));
  }
  return sum;
}

class TableInMemory final : public SavedTable {
 public:
  explicit TableInMemory(RowSet rows) : rows_(std::move(rows)) {}

  std::uint64_t most_rows() const override { return rows_.ids.size(); }
  void scan(const std::function<void(const RowSet&)>& take) override { take(rows_); }
  void fetch(RowSet& /*rows*/) override { expect(false, "a small table is held"); }

 private:
  RowSet rows_;
};

}  // namespace

Workload Toy::workload(bool is_faulty) const {
  return {.open_data = [this](Split) { return std::make_unique<ToyData>(*this); },
          .make_model = [this, is_faulty] { return std::make_unique<ToyModel>(*this, is_faulty); }};
}

std::vector<ToyVersion> Toy::calm_versions() const {
  const Toy harmless{
      .job = job, .layout = layout, .examples = examples, .has_even_lanes = has_even_lanes};
  ToyData data(harmless);
  ToyModel model(harmless, false);
  Optimizer optimizer(job, layout);
  std::vector<ToyVersion> versions{{.dense = std::vector<float>(layout.size)}};
  initialize_parameters(layout, RandomKey(job.seed).with("weights"), 0, versions[0].dense);
  std::vector<std::vector<float>> state;
  std::vector<std::span<float>> slots;
  for (std::size_t slot = 0; slot < optimizer.slot_count(); ++slot) {
    optimizer.start(slot, 0, slots.emplace_back(state.emplace_back(layout.size)));
  }
  std::vector<RowTable> tables;
  for (const TableLayout& table : layout.tables) tables.emplace_back(job, table, IdRange{}, 0);

  for (Progress at = initial_progress(job.train); !is_finished(at.step, at.epoch, job.train);) {
    std::vector<SliceReport> slices(at.cursors.size());
    std::vector<std::vector<float>> gradients(slices.size());
    std::vector<std::vector<Lookup>> lookups(slices.size());
    const std::vector<float>& weights = versions.back().dense;
    double weight = 0;
    for (std::size_t lane = 0; lane < slices.size(); ++lane) {
      Batch batch;
      slices[lane].request = next_request(at, lane_at(lane), Mode::sync);
      slices[lane].next = data.read(slices[lane].request, batch);
      if (batch.size == 0) continue;
      IdFinder().find(layout.tables, batch, lookups[lane]);
      for (std::size_t table = 0; table < tables.size(); ++table) {
        tables[table].read(at.step, lookups[lane][table].gradient.ids, lookups[lane][table].rows);
      }
      gradients[lane].resize(layout.size);
      const RandomKey noise = noise_for(job.seed, slices[lane].request);
      weight += model.compute(batch, noise, weights, lookups[lane], gradients[lane]).weight;
    }
    ToyVersion next{.dense = std::vector<float>(layout.size)};
    optimizer.prepare(at.step, weight);
    optimizer.apply({.gradient = tree_sum(gradients, job.cluster.compression),
                     .weights = weights,
                     .next_weights = next.dense,
                     .slots = slots});
    for (std::size_t table = 0; table < tables.size(); ++table) {
      tables[table].update(tree_sum(lookups, table, tables[table].width()), weight);
      tables[table].open_snapshot(0);
      tables[table].read_snapshot(std::numeric_limits<std::size_t>::max(),
                                  next.tables.emplace_back());
    }
    advance(at, slices, job.train);
    next.epochs = at.epoch;
    versions.push_back(std::move(next));
  }
  return versions;
}

SavedWeights Toy::as_saved(const ToyVersion& version) const {
  std::vector<std::unique_ptr<SavedTable>> tables;
  for (std::size_t index = 0; index < version.tables.size(); ++index) {
    const TableLayout& table = layout.tables[index];
    RowSet rows;
    version.tables[index].for_each(
        RowOptimizer(job, table).stride(), [&](const RowHead& head, std::span<const float> row) {
          if (!head.has_row()) return;
          rows.ids.push_back(head.id);
          std::ranges::copy(row.first(table.width), std::back_inserter(rows.values));
        });
    tables.push_back(std::make_unique<TableInMemory>(std::move(rows)));
  }
  return {version.dense, layout.tables, std::move(tables), RowBounds().held};
}

Batch Toy::all_ids() const {
  Batch batch{.size = examples + kSharedIds, .columns = {{}, {}, {}, {}}};
  for (std::uint32_t example = 0; example < batch.size; ++example) add_ids(example, 0, batch);
  return batch;
}

std::string Toy::miscount_rows(SavedWeights& weights) const {
  if (layout.tables.empty()) return "";
  const Batch batch = all_ids();
  weights.prepare({&batch, 1});
  const Lookup& own = weights.look_up(batch).front();
  for (std::uint32_t example = 0; example < examples; ++example) {
    const float count = own.rows[own.places[example]];
    if (count == weights.dense()[example]) continue;
    return fmt::format("a row has counted example {} {} times, and the weights {} times", example,
                       count, weights.dense()[example]);
  }
  return "";
}

std::string Toy::miscount(std::span<const float> weights, const Progress& progress) const {
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < element_count(layout.tensors[0].shape); ++i) {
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

}  // namespace holdfast::sim
