#include "launch/platforms/sagemaker.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "core/base/text.h"
#include "core/job/job_file.h"
#include "core/job/json_text.h"
#include "core/job/toml_text.h"
#include "core/storage/local_store.h"
#include "core/storage/url.h"
#include "launch/platforms/channels.h"
#include "launch/supervisor/failure_file.h"
#include "launch/supervisor/host.h"
#include "launch/train.h"

namespace holdfast {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kConfigFolder = "input/config";

constexpr std::uint32_t kMostReplicas = 4096;
constexpr std::uint64_t kMostJobBytes = std::uint64_t{16} << 20U;

/// An empty table if there is no such file.
Value read_config(const fs::path& root, std::string_view name) {
  const LocalStore folder(root / kConfigFolder);
  Value config = parse_json(folder.read_text(name).value_or("{}"), folder.locate(name));
  if (config.type != Value::Type::table) refuse_as_not(config, "a JSON object");
  assign_paths(config);
  return config;
}

/// SageMaker's SDK encodes values as JSON, once or twice or not at all, and people add quotes too.
std::string unquoted(std::string text) {
  for (;;) {
    const std::optional<Value> inner = parse_toml_value(text);
    if (!inner || inner->type != Value::Type::text) return text;
    text = inner->text;
  }
}

/// Each hyperparameter is taken once. Those that are left are keys of the job file.
class Hyperparameters {
 public:
  explicit Hyperparameters(const fs::path& root) {
    for (const Value& item : read_config(root, "hyperparameters.json").items) {
      const bool is_text = item.type == Value::Type::text;
      values_[item.key] = is_text ? unquoted(item.text) : format_json(item);
    }
  }

  /// `name` has underscores, and also matches the spelling with dashes.
  std::optional<std::string> take(std::string name) {
    auto entry = values_.extract(name);
    std::ranges::replace(name, '_', '-');
    if (auto dashed = values_.extract(name)) entry = std::move(dashed);
    return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
  }

  std::optional<std::uint32_t> take_count(const std::string& name, std::uint32_t least) {
    const std::optional<std::string> text = take(name);
    if (!text) return std::nullopt;
    std::uint32_t count = 0;
    const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), count);
    if (error != std::errc() || *end != '\0' || count < least || count > kMostReplicas) {
      throw InputError(fmt::format("the hyperparameter {} must be a number from {} to {}, not {}",
                                   name, least, kMostReplicas, in_quotes(*text)));
    }
    return count;
  }

  /// In the order of their keys, so that a table is set before its members.
  std::vector<std::string> settings() const {
    std::vector<std::string> settings;
    for (const auto& [key, text] : values_) {
      if (key.starts_with("sagemaker_") || key.starts_with('_')) continue;
      const bool needs_quotes = text.empty() || trim_blanks(text) != text;
      settings.push_back(key + "=" + (needs_quotes ? json_string(text) : text));
    }
    return settings;
  }

 private:
  std::map<std::string, std::string> values_;
};

std::string download(const std::string& url) {
  const std::unique_ptr<Files> files = make_files();
  const std::optional<FileEntry> entry = files->stat(url);
  if (!entry || entry->is_folder || entry->size > kMostJobBytes) {
    throw InputError(fmt::format("the hyperparameter job: there is no job file at {}", url));
  }
  const std::unique_ptr<ReadableFile> file = files->open(url);
  std::string text(file->size(), '\0');
  file->read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

fs::path only_job_file(const fs::path& channel) {
  std::vector<std::string> names;
  for (const FileEntry& entry : make_files()->list(channel.string())) {
    if (entry.name.ends_with(".toml") && !entry.name.starts_with('.')) names.push_back(entry.name);
  }
  if (names.size() == 1) return channel / names.front();
  if (names.empty()) {
    throw InputError(
        fmt::format("there is no job file: put one in a channel named job ({}/*.toml), or give the "
                    "hyperparameter job its path, its URL or its text",
                    channel.string()));
  }
  throw InputError(fmt::format("the channel job has {}: name one in the hyperparameter job",
                               fmt::join(names, ", ")));
}

fs::path find_job_file(const std::optional<std::string>& given, const fs::path& channels) {
  if (!given) return only_job_file(channels / "job");
  const bool is_text = given->find('\n') != std::string::npos;
  if (is_text || is_url(*given)) {
    // Beside the channels, so that its relative paths lead into them.
    constexpr std::string_view kName = "job-hyperparameter.toml";
    LocalStore(channels).write_text(kName, is_text ? *given : download(*given), Durability::cached);
    return channels / kName;
  }
  std::error_code absent;
  const fs::path in_channel = channels / "job" / *given;
  return fs::exists(in_channel, absent) ? in_channel : channels / *given;
}

std::string text_of(const Value& table, std::string_view key) {
  const Value* value = table.find(key);
  return value != nullptr ? value->text : "";
}

void require_whole_files(const Value& channels, bool has_several_hosts) {
  for (const Value& channel : channels.items) {
    if (text_of(channel, "TrainingInputMode") == "Pipe") {
      throw InputError(fmt::format(
          "the channel {} is in Pipe mode, which cannot be read again from the middle after a "
          "failure; use File or FastFile",
          channel.key));
    }
    if (has_several_hosts && text_of(channel, "S3DistributionType") == "ShardedByS3Key") {
      throw InputError(fmt::format(
          "the channel {} is ShardedByS3Key, but any host may have to take over another's share; "
          "use FullyReplicated, with FastFile if the data is large",
          channel.key));
    }
  }
}

/// A misspelt channel would leave the job without its evaluation, or on the job file's own data.
void require_use_of_channels(const Value& config, const fs::path& channels,
                             const TrainOptions& options) {
  std::optional<Value> job;
  for (const Value& channel : config.items) {
    const fs::path folder = channels / channel.key;
    if (is_known_channel(channel.key) || leads_into({.text = options.job_file->string()}, folder))
      continue;
    if (!job) job = parse_json(to_json(load_job(*options.job_file, options.overrides)), "the job");
    if (leads_into(*job, folder)) continue;
    throw InputError(fmt::format(
        "nothing reads the channel {0}; call it train or validation, name it in a path such as "
        "data.eval={0}, or leave it out",
        printable(channel.key)));
  }
}

/// Nothing for a host by itself.
std::optional<TaskNumber> number_among_hosts(const Value& resources) {
  const Value* hosts = resources.find("hosts");
  if (hosts == nullptr) return std::nullopt;
  if (hosts->type != Value::Type::list) refuse_as_not(*hosts, "a list of names");
  if (hosts->items.size() < 2) return std::nullopt;
  const std::string own = text_of(resources, "current_host");
  const auto found = std::ranges::find(hosts->items, own, &Value::text);
  if (own.empty() || found == hosts->items.end()) {
    refuse(*hosts, "does not list the current_host, " + in_quotes(own));
  }
  const auto index = static_cast<std::uint32_t>(
      std::ranges::count_if(hosts->items, [&](const Value& host) { return host.text < own; }));
  const auto count = static_cast<std::uint32_t>(hosts->items.size());
  // Hosts of different kinds would disagree on how many workers each has.
  const Value* groups = resources.find("instance_groups");
  return TaskNumber{.task = index,
                    .tasks = count,
                    .host = index,
                    .hosts = count,
                    .fills_host = groups == nullptr || groups->items.size() < 2};
}

void require_bucket_and_key(const TrainOptions& options) {
  std::vector<std::string_view> wanted;
  if (!options.model_dir.value_or("").starts_with("s3://")) {
    wanted.emplace_back("the hyperparameter model_dir to an s3:// URL");
  }
  if (!environment("HOLDFAST_KEY")) {
    wanted.emplace_back("the environment variable HOLDFAST_KEY to a long secret");
  }
  if (wanted.empty()) return;
  throw InputError(fmt::format("SageMaker's {} share no disk: set {}",
                               counted(options.number->hosts, "host"),
                               fmt::join(wanted, ", and ")));
}

void choose_cluster(const fs::path& root, TrainOptions& options) {
  const Value resources = read_config(root, "resourceconfig.json");
  options.number = number_among_hosts(resources);
  require_whole_files(read_config(root, "inputdataconfig.json"), options.number.has_value());
  if (!options.number) return;
  require_bucket_and_key(options);
  if (environment("HOLDFAST_HOST")) return;
  // The container's own host name means nothing to the others.
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  ::setenv("HOLDFAST_HOST", text_of(resources, "current_host").c_str(), 1);
}

template <class T>
void fill(std::optional<T>& option, std::optional<T> value) {
  if (!option) option = std::move(value);
}

void take_flags(Hyperparameters& hyperparameters, TrainOptions& options) {
  const std::optional<std::string> log_format = hyperparameters.take("log_format");
  if (log_format && !environment(kLogFormatVariable)) {
    set_log_format(*log_format, "the hyperparameter log_format");
  }
  fill(options.model_dir, options.job_dir);
  fill(options.model_dir, hyperparameters.take("model_dir"));
  fill(options.cluster.workers, hyperparameters.take_count("workers", 1));
  fill(options.cluster.servers, hyperparameters.take_count("ps", 0));
  // All trials of a tuning job are given the same model_dir.
  if (hyperparameters.take("_tuning_objective_metric")) {
    fill(options.trial, environment("TRAINING_JOB_NAME"));
  }
}

std::string place_model_dir(const fs::path& root, const std::optional<std::string>& given) {
  if (given == "") throw InputError("the hyperparameter model_dir is empty");
  // Only this folder outlives a spot stop.
  const fs::path usual = root / "checkpoints";
  if (!given) return usual;
  std::string location = absolute_location(is_url(*given) ? *given : (usual / *given).string());
  // SageMaker's SDK passes the model folder to mean "the usual place".
  const std::string model = root / "model";
  if (location == model) return usual;
  if (location.starts_with(model + "/")) {
    throw InputError(fmt::format("model_dir is {}, but {} is for the export alone", *given, model));
  }
  return location;
}

}  // namespace

std::vector<std::string> follow_sagemaker(TrainOptions& options) {
  if (options.cluster.role) return {};
  const std::optional<fs::path> root = sagemaker_root();
  if (options.job_file && (options.model_dir || options.job_dir)) {
    if (!root) return {};
    return {
        "a job file and a model directory are both given, so SageMaker's hyperparameters, "
        "channels and model folder are not used"};
  }
  if (const auto named = environment(kRootVariable); named && !root) {
    throw InputError(
        fmt::format("{} is {}, which has no folder {}", kRootVariable, *named, kConfigFolder));
  }
  if (!root) return {};
  // The root may be relative, and the working directory is about to change.
  ::setenv(kRootVariable, root->c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  LocalStore(*root).remove(kFailureFile);

  Hyperparameters hyperparameters(*root);
  take_flags(hyperparameters, options);
  choose_cluster(*root, options);
  options.model_dir = place_model_dir(*root, options.model_dir);
  options.destinations = {.model = *root / "model",
                          .tensorboard = *root / "output/tensorboard",
                          .reports = *root / "output/data"};

  const fs::path channels = *root / "input/data";
  const std::optional<std::string> job = hyperparameters.take("job");
  options.job_file =
      options.job_file ? fs::absolute(*options.job_file) : find_job_file(job, channels);
  Value job_file = read_toml_file(*options.job_file);
  assign_paths(job_file);
  std::vector<std::string> settings = channel_settings(job_file, channels);
  std::ranges::copy(hyperparameters.settings(), std::back_inserter(settings));
  options.overrides.insert(options.overrides.begin(), settings.begin(), settings.end());
  // A hyperparameter can then name a channel as a path.
  std::error_code no_channels;
  fs::current_path(channels, no_channels);
  require_use_of_channels(read_config(*root, "inputdataconfig.json"), channels, options);

  for (std::string& setting : settings) setting.insert(0, "from SageMaker: --set ");
  return settings;
}

}  // namespace holdfast
