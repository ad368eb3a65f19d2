#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.h"
#include "core/base/text.h"
#include "core/job/job_file.h"
#include "core/storage/model_directory.h"
#include "launch/followed_data.h"
#include "launch/host_job.h"
#include "launch/platforms/platform.h"
#include "launch/preflight.h"
#include "launch/stored_job.h"
#include "launch/supervisor/claim.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/rate_check.h"
#include "model/warm_start/warm_start.h"
#include "report/event.h"

namespace holdfast {
namespace {

/// "1,280", "16 a row", "1 + 1 a row" or "rows of vectors".
std::string parameters_of(const LayerSummary& layer, const ParameterLayout& layout) {
  if (!layer.table) return with_commas(layer.parameters);
  const TableLayout& table = layout.tables[*layer.table];
  if (table.name != layer.name) return "rows of " + table.name;
  return fmt::format("{}{} a row",
                     layer.parameters > 0 ? with_commas(layer.parameters) + " + " : "",
                     with_commas(table.width));
}

void list_layers(const ModelSummary& model, Console& console) {
  std::size_t width = 5;
  std::size_t type_width = 10;
  for (const LayerSummary& layer : model.layers) {
    width = std::max(width, layer.name.size());
    type_width = std::max(type_width, layer.type.size());
  }
  const auto row = [&](const auto& name, const auto& type, const auto& shape, const auto& count) {
    console.say(
        fmt::format("{:<{}}  {:<{}}  {:<16}{:>12}", name, width, type, type_width, shape, count));
  };
  row("LAYER", "TYPE", "SHAPE", "PARAMETERS");
  for (const LayerSummary& layer : model.layers) {
    row(layer.name, layer.type, to_string(layer.shape), parameters_of(layer, model.layout));
  }
}

void describe_resume(const DirectoryState& state, Console& console) {
  for (const std::string& warning : state.warnings) console.complain("warning: " + warning);
  console.say(state.finished ? "the job has already finished there"
                             : fmt::format("it would start from step {}", state.origin.step));
}

CheckedJob check_here(Job job, const std::optional<std::string>& model_dir) {
  // A check does not wait for data, as training does.
  if (job.data.follow && !(model_dir && recipe_of_saved_work(*model_dir, job.cluster)))
    first_segment(job, unix_time(), {});
  const auto [text, config] = described_cluster();
  if (!config.cluster) return check_local_job(job, {}, model_dir).checked;
  const ClusterSpec spec = settle_configured_job(job, {}, text, model_dir);
  return check_job(
      job, {.splits = {Split::train, Split::eval}, .replicas = spec, .model_dir = model_dir});
}

}  // namespace

int check_command(const std::filesystem::path& job_file, std::span<const std::string> overrides,
                  const std::optional<std::string>& model_dir, CommandOutput& output) {
  const CheckedJob checked = check_here(load_job_for(model_dir, job_file, overrides), model_dir);
  if (!checked.inheritance.empty()) verify_warm_start(checked.job);
  std::optional<DirectoryState> state;
  if (model_dir) {
    state =
        inspect_directory(*open_model_directory(*model_dir), checked.recipe(), *checked.provider(),
                          {}, checked.data.likely_train_examples, Verify::contents);
  } else {
    require_live_rates(checked.job, checked.data.likely_train_examples, {}, false);
  }

  list_layers(checked.model, output);
  output.say("");
  output.say(checked.summary());
  for (const std::string& note : checked.notes()) output.say(note);
  if (checked.data.eval_examples > 0) {
    output.say(counted(checked.data.eval_examples, "example") + " for evaluation");
  }
  for (const std::string& warning : checked.data.warnings) output.complain("warning: " + warning);
  if (state) describe_resume(*state, output);
  output.say(job_file.string() + " is ready to train");
  return kFinished;
}

}  // namespace holdfast
