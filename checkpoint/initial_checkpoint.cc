#include "checkpoint/initial_checkpoint.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "checkpoint/catalogue.h"
#include "checkpoint/frozen_file.h"
#include "checkpoint/row_chain.h"
#include "checkpoint/shard_file.h"
#include "core/math/vector.h"
#include "core/params/initializers.h"
#include "core/params/optimizer.h"
#include "core/params/row_bounds.h"

namespace holdfast {
namespace {

/// The optimizer state of version 0, slot after slot.
std::vector<float> fresh_slots(const Job& job, const ParameterLayout& layout) {
  const Optimizer optimizer(job, layout);
  std::vector<float> slots(optimizer.state_floats());
  for (std::size_t slot = 0; slot < optimizer.slot_count(); ++slot) {
    optimizer.start(slot, 0, std::span(slots).subspan(slot * layout.size, layout.size));
  }
  return slots;
}

/// Overwrites the weights that were `found`, and the state that goes with them.
void take_dense(const Job& job, const ParameterLayout& layout, SavedWeights& saved,
                const TensorMatch& found, std::span<float> whole, std::span<float> slots) {
  const std::vector<Parameter> tensors = layout.all_tensors();
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (found.tensors[index] == nullptr) continue;
    const Parameter& tensor = tensors[index];
    const std::span<float> weights = whole.subspan(tensor.offset, element_count(tensor.shape));
    saved.read(*found.tensors[index], weights);
    if (index >= layout.tensors.size() || !layout.torch_groups.empty()) continue;
    const ScheduledRule schedule(job, tensor.optimizer, false);
    if (!schedule.rule().uses_m()) continue;
    std::ranges::transform(weights, slots.subspan(tensor.offset).begin(),
                           [&](float weight) { return schedule.m_keeping(weight); });
  }
  if (job.init.restore == InitSpec::Restore::all) {
    read_range(saved.store(), *saved.manifest(), {.count = layout.size}, whole.first(layout.size),
               slots);
  }
}

/// Ids keep their ages, so they are last seen before version 0.
void copy_state(const RowChain& chain, Step step, RowFileWriter& writer) {
  chain.scan_state({}, [&](RowRun run) {
    for (RowHead& head : run.heads) head.seen -= stamp_of(step);
    writer.append(run);
  });
}

void copy_weights(SavedTable& table, const RowOptimizer& optimizer, RowFileWriter& writer) {
  std::vector<float> row(optimizer.stride());
  RowRun run;
  table.scan([&](const RowSet& rows) {
    run.clear();
    for (std::size_t place = 0; place < rows.ids.size(); ++place) {
      const std::size_t width = rows.values.size() / rows.ids.size();
      std::copy_n(&rows.values[place * width], width, row.begin());
      optimizer.start_warm(row);
      run.add({.id = rows.ids[place]}, row);
    }
    writer.append(run);
  });
}

/// `theirs` is null if the table starts empty. With `restore = "all"` it is a checkpoint's, of
/// `step`.
RowFile write_table(Store& store, const Job& job, std::size_t index, const TableLayout& table,
                    SavedTable* theirs, Step step) {
  const RowOptimizer optimizer(job, table);
  RowFileWriter writer(store,
                       {.name = row_file_name(0, 0, index, kOriginShardName),
                        .table = table.name,
                        .stride = optimizer.stride(),
                        .ids = theirs != nullptr ? theirs->most_rows() : 0},
                       RowBounds().page);
  if (theirs == nullptr) return writer.finish();
  if (job.init.restore == InitSpec::Restore::all) {
    copy_state(dynamic_cast<const RowChain&>(*theirs), step, writer);
  } else {
    copy_weights(*theirs, optimizer, writer);
  }
  return writer.finish();
}

/// `sources` has, for each table, the rows to start with, or null. They are as of `step`.
void write_origin(Store& store, const Recipe& recipe, std::span<const float> whole,
                  std::span<const float> slots, std::span<SavedTable* const> sources, Step step) {
  const ParameterLayout& layout = recipe.model.layout;
  remove_checkpoint(store, 0);
  if (!layout.frozen.empty()) write_frozen(store, whole.subspan(layout.size));
  Manifest manifest{
      .recipe = recipe,
      .progress = initial_progress(recipe.job.train),
      .shards = {write_shard(store, 0, std::string(kOriginShardName), {.count = layout.size},
                             whole.first(layout.size), slots)}};
  if (!layout.tables.empty()) manifest.rows.emplace_back();
  for (std::size_t index = 0; index < layout.tables.size(); ++index) {
    manifest.rows.back().files.push_back(
        write_table(store, recipe.job, index, layout.tables[index], sources[index], step));
  }
  write_manifest(store, manifest);
}

void verify_table(SavedTable& table, const std::string& subject) {
  // Hashes fill all 16ths of their range alike. Ids that do not would crowd one server's index.
  constexpr std::uint64_t kEnoughToTell = 1000;
  std::array<std::uint64_t, 16> counts{};
  table.scan([&](const RowSet& rows) {
    if (!all_finite(rows.values)) throw InputError(subject + ".rows is not finite");
    for (const RowId id : rows.ids) ++counts[id >> 60U];
  });
  const std::uint64_t total = std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
  if (total >= kEnoughToTell && std::ranges::max(counts) > total / 4) {
    throw InputError(subject +
                     ".ids are not evenly spread, so they are not the hashes of any values");
  }
}

}  // namespace

TensorMatch match_tensors(const ParameterLayout& layout, const SavedWeights& saved) {
  TensorMatch found;
  std::set<std::string> unused;
  for (const auto& [name, tensor] : saved.tensors()) unused.insert(name);
  const auto find = [&](const std::string& name, Shape shape,
                        bool is_table) -> const StoredTensor* {
    if (unused.erase(name) == 0) {
      found.mismatches.push_back(fmt::format("{} is not there", name));
      return nullptr;
    }
    const StoredTensor& theirs = saved.tensors().at(name);
    if (is_table && theirs.shape.size() == 2) shape.front() = theirs.shape.front();
    if (theirs.type != "F32") {
      found.mismatches.push_back(fmt::format("{} is {} there, not F32", name, theirs.type));
    } else if (theirs.shape != shape) {
      found.mismatches.push_back(
          is_table && theirs.shape.size() == 2
              ? fmt::format("{} is {} wide there, and {} here", name, theirs.shape[1], shape[1])
              : fmt::format("{} has shape {} there, and {} here", name, to_string(theirs.shape),
                            to_string(shape)));
    } else {
      ++found.count;
      return &theirs;
    }
    return nullptr;
  };
  for (const Parameter& tensor : layout.all_tensors()) {
    found.tensors.push_back(find(tensor.name, tensor.shape, false));
  }
  for (const TableLayout& table : layout.tables) {
    unused.erase(table.name + ".ids");
    const Shape shape{0, static_cast<std::int64_t>(table.width)};
    found.tables.push_back(find(table.name + ".rows", shape, true) != nullptr);
  }
  for (const std::string& name : unused) found.mismatches.push_back(name + " is not in this model");
  return found;
}

void verify_weights(SavedWeights& saved, const ParameterLayout& layout) {
  if (saved.manifest()) verify_shards(saved.store(), *saved.manifest());

  const TensorMatch found = match_tensors(layout, saved);
  for (const StoredTensor* tensor : found.tensors) {
    if (tensor == nullptr) continue;
    std::vector<float> values(element_count(tensor->shape));
    saved.read(*tensor, values);
    if (!all_finite(values))
      throw InputError(fmt::format("{}: {} is not finite", saved.origin(), tensor->name));
  }
  for (std::size_t index = 0; index < layout.tables.size(); ++index) {
    if (!found.tables[index]) continue;
    verify_table(*saved.open_table(layout.tables[index]),
                 fmt::format("{}: {}", saved.origin(), layout.tables[index].name));
  }
}

void write_initial_checkpoint(Store& store, const Recipe& recipe, SavedWeights& saved) {
  const Job& job = recipe.job;
  const ParameterLayout& layout = recipe.model.layout;
  const TensorMatch found = match_tensors(layout, saved);
  std::vector<float> whole = seeded_weights(job, layout);
  std::vector<float> slots = fresh_slots(job, layout);
  take_dense(job, layout, saved, found, whole, slots);
  std::vector<std::unique_ptr<SavedTable>> opened;
  std::vector<SavedTable*> sources;
  for (std::size_t index = 0; index < layout.tables.size(); ++index) {
    opened.push_back(found.tables[index] ? saved.open_table(layout.tables[index]) : nullptr);
    sources.push_back(opened.back().get());
  }
  write_origin(store, recipe, whole, slots, sources,
               saved.manifest() ? saved.manifest()->progress.step : 0);
}

void write_initial_checkpoint(Store& store, const Recipe& recipe, std::span<const float> whole,
                              std::vector<SavedTable*> tables) {
  const ParameterLayout& layout = recipe.model.layout;
  expect(whole.size() == layout.whole_size(), "the initial weights fill the layout");
  // An export that cannot be written is refused now, and not after the last step.
  safetensors_header(layout, std::vector<std::uint64_t>(layout.tables.size()));
  for (const Parameter& tensor : layout.tensors) {
    if (all_finite(whole.subspan(tensor.offset, element_count(tensor.shape)))) continue;
    throw InputError(fmt::format("{} is not finite before the first step", tensor.name));
  }
  tables.resize(layout.tables.size());
  write_origin(store, recipe, whole, fresh_slots(recipe.job, layout), tables, 0);
}

std::vector<float> seeded_weights(const Job& job, const ParameterLayout& layout) {
  std::vector<float> weights(layout.whole_size());
  initialize_parameters(layout, RandomKey(job.seed).with("weights"), 0, weights);
  return weights;
}

void write_seeded_frozen(Store& store, const Recipe& recipe) {
  const ParameterLayout& layout = recipe.model.layout;
  if (layout.frozen.empty()) return;
  write_frozen(store,
               std::span<const float>(seeded_weights(recipe.job, layout)).subspan(layout.size));
}

}  // namespace holdfast
