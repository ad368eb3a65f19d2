#include "model/warm_start/warm_start.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "checkpoint/catalogue.h"
#include "checkpoint/frozen_file.h"
#include "checkpoint/row_chain.h"
#include "checkpoint/shard_file.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/job_file.h"
#include "core/math/vector.h"
#include "core/params/optimizer.h"
#include "core/params/row_bounds.h"
#include "model/model.h"
#include "model/warm_start/inherited_features.h"
#include "model/warm_start/source.h"

namespace holdfast {
namespace {

using Restore = InitSpec::Restore;

/// Which of a model's tensors and tables a donor has, by name and shape.
struct TensorMatch {
  /// By tensor, the frozen ones last; null where there is none.
  std::vector<const StoredTensor*> tensors;
  std::vector<bool> tables;
  std::size_t count = 0;
  /// A line for each that starts afresh, and for what is left behind.
  std::vector<std::string> mismatches;
};

TensorMatch match(const ParameterLayout& layout, const WarmStartSource& warm_source) {
  TensorMatch found;
  std::set<std::string> unused;
  for (const auto& [name, tensor] : warm_source.tensors()) unused.insert(name);
  const auto find = [&](const std::string& name, Shape shape,
                        bool is_table) -> const StoredTensor* {
    if (unused.erase(name) == 0) {
      found.mismatches.push_back(fmt::format("{} is not there", name));
      return nullptr;
    }
    const StoredTensor& theirs = warm_source.tensors().at(name);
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

/// Whether the state that one optimizer keeps means the same to the other.
bool have_like_state(const ScheduledRule& one, const ScheduledRule& other) {
  return one.rule().kind == other.rule().kind;
}

/// Adds what else keeps `job` from going on with all the state of `earlier`.
void compare_state(const Job& earlier, const Job& job, std::vector<std::string>& mismatches) {
  const ParameterLayout theirs = describe_model(earlier).layout;
  const ParameterLayout ours = describe_model(job).layout;
  if (theirs.frozen.size() != ours.frozen.size()) {
    mismatches.emplace_back("other layers were frozen");
    return;
  }
  const auto compare = [&](const auto& their_list, const auto& our_list) {
    for (std::size_t index = 0; index < our_list.size(); ++index) {
      const auto& own = our_list[index];
      if (their_list[index].name != own.name) {
        return mismatches.push_back(own.name + " has another place among the layers");
      }
      if (have_like_state({earlier, their_list[index].optimizer, false},
                          {job, own.optimizer, false}))
        continue;
      return mismatches.push_back(own.name + " had another kind of optimizer");
    }
  };
  compare(theirs.tensors, ours.tensors);
  compare(theirs.tables, ours.tables);
  for (std::string& change : changes_of_features(earlier, job))
    mismatches.push_back(std::move(change));
}

/// FTRL makes each weight anew from its state and the rate, so another rate would rescale them all.
void compare_ftrl_rates(const Manifest& earlier, const Job& job,
                        std::vector<std::string>& mismatches) {
  const Job& source = earlier.recipe.job;
  const Step end = schedule_start(source) + earlier.progress.step;
  const Step start =
      job.init.continue_schedule ? source.init.earlier_steps + earlier.progress.step : 0;
  const ParameterLayout theirs = describe_model(source).layout;
  const ParameterLayout ours = describe_model(job).layout;
  const auto compare = [&](const auto& their_list, const auto& our_list) {
    for (std::size_t index = 0; index < our_list.size(); ++index) {
      const OptimizerSpec own = our_list[index].optimizer.value_or(job.optimizer);
      if (own.type != OptimizerSpec::Type::ftrl) continue;
      const double before = learning_rate_at(
          their_list[index].optimizer.value_or(source.optimizer).learning_rate, end);
      const double now = learning_rate_at(own.learning_rate, start);
      if (before == now) continue;
      return mismatches.push_back(
          fmt::format("{} ended at the learning rate {}, and FTRL would rescale it to {}",
                      our_list[index].name, before, now));
    }
  };
  compare(theirs.tensors, ours.tensors);
  compare(theirs.tables, ours.tables);
}

/// The two have the same features.
void take_statistics(const Job& earlier, Job& job) {
  for (FeatureSpec& feature : job.features) {
    // Its label map is read again, and compared.
    if (is_boxes(feature) && job.init.restore != Restore::all) continue;
    const auto same = std::ranges::find(earlier.features, feature.name, &FeatureSpec::name);
    if (same != earlier.features.end()) feature.learnt = same->learnt;
  }
}

/// A table has its rows under the ids that it was trained with.
void take_spelling(const Job& earlier, Job& job) {
  for (FeatureSpec& feature : job.features) {
    auto* ids = std::get_if<IdFeature>(&feature.kind);
    const auto same = std::ranges::find(earlier.features, feature.name, &FeatureSpec::name);
    if (ids == nullptr || same == earlier.features.end()) continue;
    const auto* theirs = std::get_if<IdFeature>(&same->kind);
    if (theirs != nullptr && theirs->exact_spelling) ids->exact_spelling = true;
  }
}

Step steps_behind(const Manifest& manifest) {
  return manifest.recipe.job.init.earlier_steps + manifest.progress.step;
}

std::vector<std::string> inherit_from(const WarmStartSource& warm_source, Job& job) {
  if (!job.init.restore)
    job.init.restore = warm_source.manifest() ? Restore::all : Restore::weights;
  if (const std::optional<Job> source = warm_source.model()) take_spelling(*source, job);
  const ParameterLayout layout = describe_model(job).layout;
  TensorMatch found = match(layout, warm_source);
  if (job.init.restore == Restore::weights) {
    if (found.count == 0) {
      throw InputError(fmt::format("no tensor of {} fits this model: {}", warm_source.origin(),
                                   fmt::join(found.mismatches, "; ")));
    }
    std::vector<std::string> lines{fmt::format("init.from: the weights of {} from {}",
                                               counted(found.count, "tensor"),
                                               warm_source.origin())};
    for (const std::string& line : found.mismatches)
      lines.push_back("init.from: not taken: " + line);
    for (std::size_t i = 0; i < layout.frozen.size(); ++i) {
      if (found.tensors[layout.tensors.size() + i] != nullptr) continue;
      lines.push_back(
          fmt::format("init.from: {} is frozen and was not taken, so it will never be trained",
                      layout.frozen[i].name));
      break;
    }
    return lines;
  }
  if (!warm_source.manifest()) {
    throw InputError(fmt::format(R"({} holds weights alone, so init.restore must be "weights")",
                                 warm_source.origin()));
  }
  const Job& earlier = warm_source.manifest()->recipe.job;
  if (found.mismatches.empty()) compare_state(earlier, job, found.mismatches);
  if (found.mismatches.empty()) compare_ftrl_rates(*warm_source.manifest(), job, found.mismatches);
  if (!found.mismatches.empty()) {
    throw InputError(fmt::format(
        R"(this job cannot take all of {}: {}. With init.restore = "weights" it takes what fits)",
        warm_source.origin(), fmt::join(found.mismatches, "; ")));
  }
  take_statistics(earlier, job);
  job.init.earlier_steps = steps_behind(*warm_source.manifest());
  return {fmt::format("init.from: weights, optimizer state and statistics from {}",
                      warm_source.origin())};
}

/// With `restore = "weights"`, what the features must keep of the source's.
std::vector<std::string> inherit_features_from(const WarmStartSource& warm_source, Job& job,
                                               bool has_data) {
  const std::optional<Job> source = warm_source.model();
  if (!source) return {};
  const ParameterLayout layout = describe_model(job).layout;
  const TensorMatch found = match(layout, warm_source);
  const std::vector<Parameter> tensors = layout.all_tensors();
  TakenTensors taken;
  for (std::size_t i = 0; i < tensors.size(); ++i)
    taken[tensors[i].name] = found.tensors[i] != nullptr;
  for (std::size_t i = 0; i < layout.tables.size(); ++i) {
    taken[layout.tables[i].name + ".rows"] = found.tables[i];
  }
  return inherit_features(*source, taken, has_data, job);
}

/// The job that has saved something in `store`, if one has and it can be told which.
std::optional<Job> job_begun_in(const Store& store) {
  const std::set<Step> steps = list_checkpoints(store);
  for (const Step step : std::vector(steps.rbegin(), steps.rend())) {
    try {
      return read_manifest(store, step).recipe.job;
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
  return std::nullopt;
}

void go_on_as_begun(const Job& begun, const std::string& model_dir, Job& job) {
  if (!job.init.from.empty() &&
      (begun.init.from.empty() ||
       absolute_location(job.init.from) != absolute_location(begun.init.from))) {
    throw InputError(
        fmt::format("the job in {} began from {}; leave init.from out to resume it, or use a new "
                    "model directory",
                    model_dir, begun.init.from.empty() ? "its seed" : begun.init.from));
  }
  if (job.init.restore && begun.init.restore && job.init.restore != begun.init.restore) {
    throw InputError(fmt::format(
        "the job in {} began with another init.restore; use a new model directory", model_dir));
  }
  job.init = begun.init;
  if (begun.init.restore) take_spelling(begun, job);
  // Other features are refused later, by their keys.
  if (begun.init.restore && changes_of_features(begun, job).empty()) take_statistics(begun, job);
}

std::vector<float> seeded_weights(const Job& job, const ParameterLayout& layout) {
  std::vector<float> weights(layout.whole_size());
  initialize_parameters(layout, RandomKey(job.seed).with("weights"), 0, weights);
  return weights;
}

ShardFile write_dense(Store& store, const Job& job, const ParameterLayout& layout,
                      WarmStartSource& warm_source, const TensorMatch& found) {
  std::vector<float> whole = seeded_weights(job, layout);
  const std::vector<Parameter> tensors = layout.all_tensors();
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (found.tensors[index] == nullptr) continue;
    warm_source.read(
        *found.tensors[index],
        std::span(whole).subspan(tensors[index].offset, element_count(tensors[index].shape)));
  }
  if (!layout.frozen.empty()) write_frozen(store, std::span(whole).subspan(layout.size));

  const std::span<float> weights = std::span(whole).first(layout.size);
  const Optimizer optimizer(job, layout);
  std::vector<float> slots(layout.size * optimizer.slot_count());
  for (std::size_t slot = 0; slot < optimizer.slot_count(); ++slot) {
    optimizer.start(slot, 0, std::span(slots).subspan(slot * layout.size, layout.size));
  }
  for (std::size_t index = 0; index < layout.tensors.size(); ++index) {
    const Parameter& tensor = layout.tensors[index];
    const ScheduledRule schedule(job, tensor.optimizer, false);
    if (found.tensors[index] == nullptr || !schedule.rule().uses_m()) continue;
    std::ranges::transform(weights.subspan(tensor.offset, element_count(tensor.shape)),
                           &slots[tensor.offset],
                           [&](float weight) { return schedule.m_keeping(weight); });
  }
  if (job.init.restore == Restore::all) {
    read_range(warm_source.store(), *warm_source.manifest(), {.count = layout.size}, weights,
               slots);
  }
  return write_shard(store, 0, std::string(kOriginShardName), {.count = layout.size}, weights,
                     slots);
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

RowFile write_table(Store& store, const Job& job, std::size_t index, const TableLayout& table,
                    const WarmStartSource& warm_source, bool is_there) {
  const RowOptimizer optimizer(job, table);
  const std::unique_ptr<SavedTable> theirs = is_there ? warm_source.open(table) : nullptr;
  RowFileWriter writer(store,
                       {.name = row_file_name(0, 0, index, kOriginShardName),
                        .table = table.name,
                        .stride = optimizer.stride(),
                        .ids = theirs ? theirs->most_rows() : 0},
                       RowBounds().page);
  if (job.init.restore == Restore::all) {
    copy_state(dynamic_cast<const RowChain&>(*theirs), warm_source.manifest()->progress.step,
               writer);
  } else if (theirs) {
    copy_weights(*theirs, optimizer, writer);
  }
  return writer.finish();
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

void verify(WarmStartSource& warm_source, const Job& job) {
  Job now = job;
  inherit_from(warm_source, now);
  if (now.init.earlier_steps != job.init.earlier_steps) {
    throw InputError(job.init.from +
                     " has been trained further since this job was checked or begun");
  }
  if (warm_source.manifest()) verify_shards(warm_source.store(), *warm_source.manifest());
  const ParameterLayout layout = describe_model(job).layout;
  const TensorMatch found = match(layout, warm_source);
  for (const StoredTensor* tensor : found.tensors) {
    if (tensor == nullptr) continue;
    std::vector<float> values(element_count(tensor->shape));
    warm_source.read(*tensor, values);
    if (!all_finite(values))
      throw InputError(fmt::format("{}: {} is not finite", warm_source.origin(), tensor->name));
  }
  for (std::size_t index = 0; index < layout.tables.size(); ++index) {
    if (!found.tables[index]) continue;
    verify_table(*warm_source.open(layout.tables[index]),
                 fmt::format("{}: {}", warm_source.origin(), layout.tables[index].name));
  }
}

WarmStartSource open_verified(const Job& job) {
  try {
    WarmStartSource warm_source(job.init.from, build_graph(job));
    verify(warm_source, job);
    return warm_source;
  } catch (const Error& error) {
    throw BadWarmStart("init.from: " + printable(error.what()));
  }
}

}  // namespace

std::vector<std::string> inherit(Job& job, const std::optional<std::string>& model_dir,
                                 bool has_data) {
  const auto begun = model_dir ? job_begun_in(*open_model_directory(*model_dir)) : std::nullopt;
  try {
    if (begun) go_on_as_begun(*begun, *model_dir, job);
    if (begun || job.init.from.empty()) return {};
    const WarmStartSource warm_source(job.init.from, build_graph(job));
    std::vector<std::string> lines = inherit_from(warm_source, job);
    if (job.init.restore == Restore::weights) {
      for (const std::string& line : inherit_features_from(warm_source, job, has_data)) {
        lines.push_back("init.from: " + line);
      }
    }
    for (std::string& line : lines) line = printable(line);
    return lines;
  } catch (const Error& error) {
    throw InputError("init.from: " + printable(error.what()));
  }
}

void verify_warm_start(const Job& job) {
  if (!job.init.from.empty()) open_verified(job);
}

void write_origin(Store& store, const Recipe& recipe) {
  const Job& job = recipe.job;
  const ParameterLayout layout = describe_model(job).layout;
  if (job.init.from.empty() && !layout.frozen.empty()) {
    write_frozen(store, std::span<const float>(seeded_weights(job, layout)).subspan(layout.size));
  }
  if (job.init.from.empty()) return;
  WarmStartSource warm_source = open_verified(job);
  const TensorMatch found = match(layout, warm_source);
  remove_checkpoint(store, 0);
  Manifest manifest{.recipe = recipe,
                    .progress = initial_progress(job.train),
                    .shards = {write_dense(store, job, layout, warm_source, found)}};
  if (!layout.tables.empty()) manifest.rows.emplace_back();
  for (std::size_t index = 0; index < layout.tables.size(); ++index) {
    manifest.rows.back().files.push_back(
        write_table(store, job, index, layout.tables[index], warm_source, found.tables[index]));
  }
  write_manifest(store, manifest);
}

}  // namespace holdfast
