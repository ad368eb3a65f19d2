#include "cli/chaos/subject.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/job/job_file.h"
#include "core/storage/file_names.h"
#include "core/storage/url.h"
#include "launch/chaos_orders.h"
#include "launch/devices.h"
#include "launch/gpu_defaults.h"
#include "launch/launchers/hostfile.h"
#include "launch/launchers/numbered_task.h"
#include "launch/launchers/strategy_choice.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOutputFile = "output.txt";

InputError in_the_way(const fs::path& folder) {
  return InputError{
      fmt::format("{} exists, and chaos overwrites nothing; remove it, or use another --model-dir",
                  folder.string())};
}

void make_new_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) return;
  if (!error) throw in_the_way(folder);
  throw InputError(fmt::format("cannot make {}: {}", folder.string(), error.message()));
}

bool has_no_job(const fs::path& model_dir) {
  std::error_code error;
  return !fs::exists(model_dir / kEventsFile, error) && !error;
}

/// Each run trains in its own folder.
class JobFileSubject final : public ChaosSubject {
 public:
  explicit JobFileSubject(const ChaosOptions& options)
      : train_(options.train),
        hosts_(options.hosts),
        job_(load_job(train_.job_file.value(), train_.overrides)) {
    const fs::path disturbed = fs::path(train_.model_dir.value()) / kDisturbedRun;
    if (std::error_code error; fs::exists(disturbed, error)) throw in_the_way(disturbed);
    if (!epoch_limit(job_.train) && !job_.train.max_steps) {
      throw InputError(
          "chaos compares two finished runs, and this job follows its data for ever; end it with "
          "--set train.max_segments=N");
    }
    ClusterFlags flags = train_.cluster;
    suit_local_gpus(job_, flags, static_cast<std::uint32_t>(gpus_for(job_).gpus.size()), {});
    settle_strategy(job_, train_.cluster.servers, false);
    if (options.under_mpirun) ranks_ = local_cluster(job_, flags, usable_cores(), "").workers;
    const std::vector<Role>& roles = options.fault_options.roles;
    if (!needs_servers(job_) && std::ranges::count(roles, Role::ps) == std::ssize(roles))
      throw InputError("--roles names only ps, and this all-reduce job has no server");
  }

  RunPlan prepare(const fs::path& folder, std::vector<std::string> overrides) override {
    make_new_folder(folder);
    TrainOptions train = train_;
    train.model_dir = folder;
    train.overrides.insert(train.overrides.end(), overrides.begin(), overrides.end());
    Command command{.program = std::string(kThisProgram), .arguments = {"holdfast"}};
    if (hosts_ > 1) command.program = fs::read_symlink(kThisProgram);
    if (ranks_) {
      train.cluster.workers.reset();
      command = {
          .program = "mpirun",
          .arguments = {"mpirun", "-np", std::to_string(*ranks_), fs::read_symlink(kThisProgram)},
          // A killed mpirun would leave its ranks behind.
          .orphan_signal = SIGTERM};
    }
    for (std::string& word : train_arguments(train)) command.arguments.push_back(std::move(word));
    return {.name = folder.filename(),
            .command = std::move(command),
            .hosts = hosts_,
            .model_dir = folder,
            .output = folder / kOutputFile,
            .cluster = job_.cluster};
  }

  void collect(const fs::path& /*folder*/) override {}

  void discard_unless_started(const fs::path& folder) override {
    if (std::error_code ignored; has_no_job(folder)) fs::remove_all(folder, ignored);
  }

 private:
  const TrainOptions& train_;
  std::uint32_t hosts_;
  Job job_;
  /// Set if it runs under mpirun.
  std::optional<std::uint32_t> ranks_;
};

/// A script names its model directory itself, and may read and write there after training. So each
/// run has the directory, which must be empty at first, and is then moved into its folder.
class ScriptSubject final : public ChaosSubject {
 public:
  explicit ScriptSubject(const ChaosOptions& options)
      : options_(options), model_dir_(options.train.model_dir.value()) {
    if (options.train.cluster.workers || options.train.cluster.servers || options.under_mpirun) {
      throw InputError(
          "--workers, --ps and --mpirun are for a job file; a script chooses its own cluster, and "
          "its command may begin with mpirun or torchrun");
    }
    for (const std::string& setting : options.train.overrides) {
      if (setting.starts_with("cluster.") || setting.starts_with("checkpoint.")) continue;
      throw InputError(fmt::format(
          "--set {}: for a script, chaos sets only keys of cluster and checkpoint", setting));
    }
    if (std::error_code error;
        fs::exists(model_dir_, error) && !(fs::is_empty(model_dir_, error) && !error)) {
      throw InputError(
          fmt::format("{} is not empty, and chaos overwrites nothing; give both chaos and the "
                      "script a new folder",
                      model_dir_.string()));
    }
  }

  RunPlan prepare(const fs::path& folder, std::vector<std::string> overrides) override {
    make_new_folder(folder);
    const std::vector<std::string>& given = options_.train.overrides;
    overrides.insert(overrides.begin(), given.begin(), given.end());
    give_chaos_orders(model_dir_, overrides);
    return {.name = folder.filename(),
            .command = {.program = options_.script.front(),
                        .arguments = options_.script,
                        .orphan_signal = SIGTERM},
            .hosts = options_.hosts,
            .model_dir = model_dir_,
            .output = folder / kOutputFile};
  }

  void collect(const fs::path& folder) override try {
    if (!fs::exists(model_dir_ / kCalmRun / kOutputFile)) {
      throw Error(fmt::format("the script has emptied {}, where chaos keeps its two runs",
                              model_dir_.string()));
    }
    for (const fs::path& entry : entries()) {
      const fs::path name = entry.filename();
      if (name == kCalmRun || name == kDisturbedRun) continue;
      fs::rename(entry, folder / (name == kOutputFile ? "script-output.txt" : name));
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("cannot move the run into {}: {}", folder.string(), error.what()));
  }

  void discard_unless_started(const fs::path& /*folder*/) override {
    if (!has_no_job(model_dir_)) return;
    std::error_code ignored;
    for (const fs::path& entry : entries()) fs::remove_all(entry, ignored);
  }

 private:
  std::vector<fs::path> entries() const {
    std::error_code absent;
    return {fs::directory_iterator(model_dir_, absent), fs::directory_iterator()};
  }

  const ChaosOptions& options_;
  fs::path model_dir_;
};

}  // namespace

std::unique_ptr<ChaosSubject> make_subject(const ChaosOptions& options) {
  if (options.train.job_file.has_value() != options.script.empty()) {
    throw InputError("name either a job file, or after -- a command such as python train.py");
  }
  const std::string& model_dir = options.train.model_dir.value();
  if (model_dir.empty()) throw InputError("--model-dir is empty");
  if (is_url(model_dir)) throw InputError("chaos needs a --model-dir on disk");
  if (options.hosts > 1 && options.under_mpirun)
    throw InputError("--hosts and --mpirun are two launchers; choose one");
  if (is_under_mpirun()) throw InputError("chaos calls mpirun itself: give it --mpirun instead");
  if (numbered_task(options.train.cluster)) {
    throw InputError("chaos starts its own cluster: run it once, not as each task of a launcher");
  }
  for (const char* variable : {"TF_CONFIG", "CLUSTER_SPEC"}) {
    if (!environment(variable)) continue;
    throw InputError(fmt::format("chaos starts its own cluster: unset {}", variable));
  }
  if (options.script.empty()) return std::make_unique<JobFileSubject>(options);
  return std::make_unique<ScriptSubject>(options);
}

}  // namespace holdfast
