#include "model/warm_start/warm_start.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "checkpoint/catalogue.h"
#include "checkpoint/initial_checkpoint.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/job_file.h"
#include "core/params/optimizer.h"
#include "core/storage/outage.h"
#include "model/model.h"
#include "model/warm_start/inherited_features.h"
#include "model/warm_start/source.h"

namespace holdfast {
namespace {

using Restore = InitSpec::Restore;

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

/// FTRL recomputes each weight from its state and the rate, so another rate would rescale them all.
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

/// `earlier` and `job` must have the same features.
void take_statistics(const Job& earlier, Job& job) {
  for (FeatureSpec& feature : job.features) {
    // A boxes feature's label map is read again, and compared.
    if (is_boxes(feature) && job.init.restore != Restore::all) continue;
    const auto same = std::ranges::find(earlier.features, feature.name, &FeatureSpec::name);
    if (same != earlier.features.end()) feature.learnt = same->learnt;
  }
}

template <class Kind>
void take_spelling_of(const FeatureSpec& earlier, FeatureSpec& feature) {
  const auto* theirs = std::get_if<Kind>(&earlier.kind);
  auto* ours = std::get_if<Kind>(&feature.kind);
  if (theirs != nullptr && ours != nullptr) ours->exact_spelling |= theirs->exact_spelling;
}

/// Rows, classes and the sides of a holdout all go by the spelling that the source was trained
/// with.
void take_spelling(const Job& earlier, Job& job) {
  job.data.exact_spelling |= earlier.data.exact_spelling;
  for (FeatureSpec& feature : job.features) {
    const auto same = std::ranges::find(earlier.features, feature.name, &FeatureSpec::name);
    if (same == earlier.features.end()) continue;
    take_spelling_of<IdFeature>(*same, feature);
    take_spelling_of<ClassFeature>(*same, feature);
  }
}

Step steps_behind(const Manifest& manifest) {
  return manifest.recipe.job.init.earlier_steps + manifest.progress.step;
}

std::vector<std::string> inherit_from(const WarmStartSource& source, Job& job) {
  if (!job.init.restore)
    job.init.restore = source.weights.manifest() ? Restore::all : Restore::weights;
  if (const std::optional<Job> earlier = job_of(source)) take_spelling(*earlier, job);
  const ParameterLayout layout = describe_model(job).layout;
  TensorMatch found = match_tensors(layout, source.weights);
  if (job.init.restore == Restore::weights) {
    if (found.count == 0) {
      throw InputError(fmt::format("no tensor of {} fits this model: {}", source.weights.origin(),
                                   fmt::join(found.mismatches, "; ")));
    }
    std::vector<std::string> lines{fmt::format("init.from: the weights of {} from {}",
                                               counted(found.count, "tensor"),
                                               source.weights.origin())};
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
  if (!source.weights.manifest()) {
    throw InputError(fmt::format(R"({} holds weights alone, so init.restore must be "weights")",
                                 source.weights.origin()));
  }
  const Job& earlier = source.weights.manifest()->recipe.job;
  if (found.mismatches.empty()) compare_state(earlier, job, found.mismatches);
  if (found.mismatches.empty())
    compare_ftrl_rates(*source.weights.manifest(), job, found.mismatches);
  if (!found.mismatches.empty()) {
    throw InputError(fmt::format(
        R"(this job cannot take all of {}: {}. With init.restore = "weights" it takes what fits)",
        source.weights.origin(), fmt::join(found.mismatches, "; ")));
  }
  take_statistics(earlier, job);
  job.init.earlier_steps = steps_behind(*source.weights.manifest());
  return {fmt::format("init.from: weights, optimizer state and statistics from {}",
                      source.weights.origin())};
}

/// With `restore = "weights"`, what the features must keep of the source's.
std::vector<std::string> inherit_features_from(const WarmStartSource& source, Job& job,
                                               bool has_data) {
  const std::optional<Job> earlier = job_of(source);
  if (!earlier) return {};
  const ParameterLayout layout = describe_model(job).layout;
  const TensorMatch found = match_tensors(layout, source.weights);
  const std::vector<Parameter> tensors = layout.all_tensors();
  TakenTensors taken;
  for (std::size_t i = 0; i < tensors.size(); ++i)
    taken[tensors[i].name] = found.tensors[i] != nullptr;
  for (std::size_t i = 0; i < layout.tables.size(); ++i) {
    taken[layout.tables[i].name + ".rows"] = found.tables[i];
  }
  return inherit_features(*earlier, taken, has_data, job);
}

/// The job that has saved a checkpoint in `store`, if any manifest can be read.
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

void verify(WarmStartSource& source, const Job& job) {
  Job now = job;
  inherit_from(source, now);
  if (now.init.earlier_steps != job.init.earlier_steps) {
    throw InputError(job.init.from +
                     " has been trained further since this job was checked or begun");
  }
  verify_weights(source.weights, describe_model(job).layout);
}

WarmStartSource open_verified(const Job& job) {
  try {
    WarmStartSource source = open_source_of(job);
    verify(source, job);
    return source;
  } catch (const Error& error) {
    pass_on_outage(error);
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
    const WarmStartSource source = open_source_of(job);
    std::vector<std::string> lines = inherit_from(source, job);
    if (job.init.restore == Restore::weights) {
      for (const std::string& line : inherit_features_from(source, job, has_data)) {
        lines.push_back("init.from: " + line);
      }
    }
    for (std::string& line : lines) line = printable(line);
    return lines;
  } catch (const Error& error) {
    pass_on_outage(error);
    throw InputError("init.from: " + printable(error.what()));
  }
}

void verify_warm_start(const Job& job) {
  if (!job.init.from.empty()) open_verified(job);
}

void write_origin(Store& store, const Recipe& recipe) {
  const Job& job = recipe.job;
  if (job.init.from.empty()) return write_seeded_frozen(store, recipe);
  WarmStartSource source = open_verified(job);
  write_initial_checkpoint(store, recipe, source.weights);
}

}  // namespace holdfast
