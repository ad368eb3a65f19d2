#include <fmt/format.h>

#include <charconv>
#include <future>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/data_option.h"
#include "cli/watched_job.h"
#include "fault/catalogue.h"
#include "fault/shard_file.h"
#include "launch/joining.h"
#include "model/export.h"
#include "model/model.h"
#include "report/files.h"
#include "report/json.h"
#include "storage/local_store.h"
#include "worker/evaluator.h"

namespace holdfast {
namespace {

constexpr Duration kLineEvery = std::chrono::seconds(5);

struct TrainedModel {
  Job job;
  std::vector<float> weights;
  /// Where the weights were found.
  std::string origin;
};

std::string checkpoints_in(const Store& store) {
  const std::set<Step> steps = list_checkpoints(store);
  if (steps.empty()) return "it has no checkpoint";
  return fmt::format("--weights can take step-{}", fmt::join(steps, ", step-"));
}

TrainedModel load_export(const Store& store, std::string_view folder) {
  const std::string name = fmt::format("{}/{}", folder, kModelName);
  const std::optional<std::string> text = store.read_text(name);
  if (!text) {
    const std::string reason =
        folder == kBestFolder
            ? "only a job with eval.every_steps or eval.every_seconds keeps its best model"
            : "the job is " + status_of(store.locate("")).state;
    throw InputError(fmt::format("{} is missing, and {}; {}", store.locate(name), reason,
                                 checkpoints_in(store)));
  }
  TrainedModel model{.job = job_from_model_json(*text, store.locate(name)),
                     .origin = store.locate(fmt::format("{}/{}", folder, kWeightsName))};
  model.weights = read_export(store, folder, describe_model(model.job).layout);
  return model;
}

TrainedModel load_checkpoint(const Store& store, std::string_view name) {
  Step step = 0;
  std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), step);
  if (name != fmt::format("step-{}", step) || !list_checkpoints(store).contains(step)) {
    throw InputError(fmt::format("--weights {}: {} has no such weights; {}", name, store.locate(""),
                                 checkpoints_in(store)));
  }
  try {
    const Manifest manifest = read_manifest(store, step);
    return {.job = manifest.recipe.job,
            .weights = read_weights(store, manifest),
            .origin = store.locate(checkpoint_folder(step))};
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(damage.what());
  }
}

TrainedModel load_model(const Store& store, std::string_view weights) {
  if (weights == "final") return load_export(store, kExportFolder);
  return weights == "best" ? load_export(store, kBestFolder) : load_checkpoint(store, weights);
}

/// Leaves the job with only the data that it is to be evaluated on.
void choose_data(const EvaluateOptions& options, const Store& store, Job& job) {
  const bool takes_own = options.data.empty() && store.size(kRecipeFile);
  if (takes_own) job.data = job_to_join(store, {}).data;
  if (!takes_own || !job.data.has_eval()) job.data.eval = source_from_flags(options.data, job, job);
  // A holdout is a part of the files as they were, but data.eval is looked at anew.
  job.data.eval.listing = nullptr;
  if (!job.data.eval.empty()) job.data.train = {};
}

}  // namespace

int evaluate_command(const EvaluateOptions& options) {
  const LocalStore store(options.model_dir);
  TrainedModel model = load_model(store, options.weights);
  choose_data(options, store, model.job);
  survey_aloud(model.job);

  StandardConsole console(false);
  if (!options.as_json) {
    console.say(fmt::format("evaluating the {} weights, {}", options.weights, model.origin));
  }
  std::atomic<std::uint64_t> examples = 0;
  auto work = std::async(std::launch::async, [&] {
    return evaluate(model.job, *open_dataset(model.job, Split::eval), model.weights, {}, examples);
  });
  while (work.wait_for(kLineEvery) == std::future_status::timeout) {
    if (!options.as_json) console.say(counted(examples, "example") + " so far");
  }

  const Scores scores = work.get().scores();
  Json json = Json::object();
  for (const auto& [name, value] : scores) json[name] = value;
  json["examples"] = examples.load();
  json["weights"] = options.weights;
  if (options.as_json) {
    fmt::print("{}", dump(json));
  } else {
    console.say(fmt::format("{}: {}", counted(examples, "example"), to_string(scores)));
  }
  return kFinished;
}

}  // namespace holdfast
