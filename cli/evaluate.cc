#include <fmt/format.h>

#include <future>

#include "cli/commands.h"
#include "cli/data_option.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "core/storage/model_directory.h"
#include "launch/supervisor/joining.h"
#include "model/predict/trained_model.h"
#include "model/provider/builtin_evaluator.h"
#include "model/provider/builtin_provider.h"
#include "report/cadence.h"
#include "report/json.h"

namespace holdfast {
namespace {

/// Leaves the job with only the data that it is to be evaluated on.
void choose_data(const EvaluateOptions& options, const Store& store, Job& job) {
  const bool takes_own = options.data.empty() && store.size(kRecipeFile);
  if (takes_own) job.data = job_to_join(store, {}).data;
  if (!takes_own || !job.data.has_eval()) job.data.eval = source_from_flags(options.data, job, job);
  // A holdout is a part of the files as they were, but data.eval is looked at anew.
  job.data.eval.listing = nullptr;
  if (!job.data.eval.empty()) job.data.train = {};
  if (options.overrides.empty()) return;
  Job changed = with_overrides(job, options.overrides);
  changed.data.train = job.data.train;
  changed.data.eval = job.data.eval;
  changed.data.holdout = job.data.holdout;
  changed.eval = job.eval;
  job = std::move(changed);
}

bool was_trained_on(const RowSketch& rows, const Store& store) {
  const std::optional<std::string> recipe = store.read_text(kRecipeFile);
  return recipe && recipe_from_json(*recipe, store.locate(kRecipeFile)).train_rows.overlaps(rows);
}

}  // namespace

int evaluate_command(const EvaluateOptions& options, CommandOutput& output) {
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(options.model_dir);
  const ModelDirectory& store = *directory;
  TrainedModel model = open_model(store, options.weights, warn_aloud);
  LoadedWeights weights = load_weights(model);
  choose_data(options, store, model.job);
  const bool is_seen = was_trained_on(survey_aloud(model.job).eval_rows, store);

  if (!options.as_json) {
    output.say(fmt::format("evaluating the {} weights, {}", model.name, model.weights.origin()));
  }
  const std::unique_ptr<Provider> provider = make_builtin_provider(model.job);
  std::atomic<std::uint64_t> examples = 0;
  UnknownIdCounter unknown_ids(model.job, model.layout.tables);
  auto work = std::async(std::launch::async, [&] {
    return make_part_evaluator(model.job, open_dataset(model.job, Split::eval), &unknown_ids)
        ->evaluate(weights, {}, examples);
  });
  while (work.wait_for(kLineEvery) == std::future_status::timeout) {
    if (!options.as_json) output.say(counted(examples, "example") + " so far");
  }

  const EvalResult totals = work.get();
  const std::vector<Score> found = provider->score({&totals.sums, 1});
  const Scores scores = values_of(found);
  const ScoreNotes notes = notes_on(found);
  const std::vector<Counter> counters =
      name_counters(provider->describe(), totals.omitted.counters);

  Json json = Json::object();
  for (const auto& [name, value] : scores) json[name] = value;
  json["examples"] = examples.load();
  add_counters(counters, "", json);
  json["weights"] = model.name;
  add_score_notes(notes, "", json);
  if (is_seen) json["trained_on"] = true;
  if (!unknown_ids.counts().empty()) {
    json["unknown_ids"] = Json::parse(unknown_ids_json(unknown_ids.counts()));
  }
  for (const std::string& line : unknown_ids_report(unknown_ids.counts())) output.complain(line);
  if (options.as_json) {
    output.print(dump(json));
  } else {
    output.say(fmt::format("{}{}: {}{}{}", counted(examples, "example"),
                           counters.empty() ? "" : ", " + to_string(counters), to_string(scores),
                           to_string(notes),
                           is_seen ? "; the model was trained on many of these rows" : ""));
  }
  return kFinished;
}

}  // namespace holdfast
