#include "launch/platforms/platform.h"

#include <fmt/core.h>

#include "core/job/value.h"
#include "core/storage/model_directory.h"
#include "core/storage/url.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

DescribedCluster read_variable(const char* name) {
  const std::string text = environment(name).value_or("");
  return {.text = text, .config = parse_tf_config(text, 1, name)};
}

std::optional<std::string> named_directory(const TrainOptions& options) {
  const std::string_view flag = options.model_dir ? "--model-dir" : "--job-dir";
  const std::optional<std::string> given = options.model_dir ? options.model_dir : options.job_dir;
  const std::optional<std::string> configured = read_variable("TF_CONFIG").config.model_dir;
  if (given && given->empty()) throw InputError(fmt::format("{} is empty", flag));
  if (given && configured && absolute_location(*given) != absolute_location(*configured)) {
    throw InputError(
        fmt::format("{} is {}, but TF_CONFIG's model_dir is {}", flag, *given, *configured));
  }
  return given ? given : configured;
}

std::string trial_folder(std::string_view directory, const std::string& trial) {
  if (trial.empty() || trial == "." || trial == ".." || trial.find('/') != std::string::npos) {
    throw InputError(fmt::format("the trial {} cannot be a folder's name", in_quotes(trial)));
  }
  directory = without_final_slashes(directory);
  // A service, or the user's script, may have seen to it already.
  if (directory.ends_with("/" + trial)) return std::string(directory);
  return fmt::format("{}/{}", directory, trial);
}

}  // namespace

DescribedCluster described_cluster() {
  DescribedCluster tf_config = read_variable("TF_CONFIG");
  if (tf_config.config.cluster) return tf_config;
  DescribedCluster cluster_spec = read_variable("CLUSTER_SPEC");
  return cluster_spec.config.cluster ? cluster_spec : tf_config;
}

std::optional<std::string> google_trial() {
  std::optional<std::string> trial = described_cluster().config.trial;
  if (!trial) trial = environment("CLOUD_ML_TRIAL_ID");
  return trial == "0" ? std::nullopt : trial;  // Trials count from 1.
}

std::string model_dir_of(const TrainOptions& options) {
  std::optional<std::string> directory = named_directory(options);
  std::optional<std::string> trial = options.trial;
  if (directory && !trial) trial = google_trial();
  // Vertex AI's folders are a trial's own already.
  if (!directory) directory = environment("AIP_CHECKPOINT_DIR");
  if (!directory) directory = environment("AIP_MODEL_DIR");
  if (!directory) throw InputError("--model-dir is required");
  return trial ? trial_folder(*directory, *trial) : *directory;
}

Destinations vertex_destinations() {
  return {.model = environment("AIP_MODEL_DIR"),
          .tensorboard = environment("AIP_TENSORBOARD_LOG_DIR")};
}

}  // namespace holdfast
