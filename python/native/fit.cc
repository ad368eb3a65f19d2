// What `holdfast.fit` calls: in the user's process, in the supervisor's and in a worker's.

#include <algorithm>

#include "checkpoint/saved_weights.h"
#include "core/base/hash.h"
#include "core/base/process_setup.h"
#include "core/job/job_file.h"
#include "core/job/model_schema.h"
#include "core/storage/file_names.h"
#include "launch/finished_job.h"
#include "launch/host_job.h"
#include "launch/launchers/mpirun.h"
#include "launch/memory.h"
#include "launch/platforms/platform.h"
#include "launch/preflight.h"
#include "launch/supervisor/assignment.h"
#include "launch/supervisor/failure_file.h"
#include "launch/supervisor/rate_check.h"
#include "launch/supervisor/replica.h"
#include "launch/supervisor/startup_watchdog.h"
#include "launch/train.h"
#include "python/native/c_call.h"
#include "python/native/torch_provider.h"

namespace holdfast {
namespace {

constexpr std::string_view kOrigin = "holdfast.fit";

template <class Value>
std::optional<Value> optional_in(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<Value>());
}

TrainOptions options_in(const Json& arguments) {
  TrainOptions options{.model_dir = path_in(arguments.at("model_dir")),
                       .cluster = {.servers = optional_in<std::uint32_t>(arguments.at("servers"))},
                       .from_step = optional_in<Step>(arguments.at("from_step")),
                       .listen = optional_in<std::string>(arguments.at("listen")),
                       .destinations = vertex_destinations()};
  // One script serves with and without a launcher.
  if (!launcher_counts_workers())
    options.cluster.workers = optional_in<std::uint32_t>(arguments.at("workers"));
  return options;
}

Callback callback_in(const Json& arguments, const std::string& model_dir) {
  return {pointer_in<Callback::Function>(arguments.at("callback")), model_dir};
}

Job job_in(const Json& arguments) {
  Job job = job_from_json(arguments.at("job").dump(), kOrigin);
  job.has_default_slices = arguments.at("has_default_slices");
  return job;
}

GpuCensus census_in(const Json& json) {
  return {.gpus = gpus_in(json.at("gpus")), .reasons = json.at("reasons")};
}

Json find_gpus(const Json& arguments) {
  const TrainOptions options = options_in(arguments);
  const Job job = job_in(arguments);
  const GpuCensus census = gpus_for(job);
  Json found{{"gpus", gpu_fields(census.gpus)}, {"reasons", census.reasons}};
  const Task first{.name = {.role = Role::worker}};
  const DevicePlan plan{.gpus = census.gpus, .rank_shift = local_rank_shift({&first, 1})};
  if (const std::optional<Gpu> own = plan.gpu_of(first.name)) {
    found["own"] = own->ordinal;
    found["slices"] = likely_slices(job, options.cluster, model_dir_of(options), census);
  }
  return found;
}

ModelSummary summary_of_tensors(const ParameterLayout& layout) {
  ModelSummary summary{.layout = layout};
  for (const Parameter& tensor : summary.layout.all_tensors()) {
    summary.layers.push_back(
        {.name = tensor.name, .is_view = true, .parameters = element_count(tensor.shape)});
  }
  for (const TableLayout& table : layout.tables)
    summary.layers.push_back({.name = table.name, .is_view = true});
  return summary;
}

void require_live_table_rates(Job job, const ParameterLayout& layout, std::uint64_t examples) {
  for (const TableLayout& table : layout.tables) {
    job.optimizer = table.optimizer.value();
    try {
      require_live_rates(job, examples, {}, false);
    } catch (const InputError& error) {
      throw InputError(fmt::format("the table {}: {}", table.name, error.what()));
    }
  }
}

/// `description` is of a job whose code Python has tried.
PreparedJob prepare_fit(Json description, const Json& arguments, const Callback& python,
                        const Job& job, const Needs& needs) {
  const auto count_of = [&](Role role) {
    return static_cast<std::uint32_t>(std::ranges::count(
        needs.replicas.tasks, role, [](const Task& task) { return task.name.role; }));
  };
  const auto fork_worker = [python](const ReplicaFiles& files) -> pid_t {
    return python(
        "fork_worker",
        {{"files",
          {files.assignment, files.exit_message, files.tcp_listener, files.local_listener}}});
  };
  description.update(python("settle", {{"slices", job.train.slices}}));
  const ModelDescription model = torch_description(description);
  const GpuCensus census = census_in(arguments.at("usable_gpus"));
  const std::uint64_t examples = description.at("train_examples");
  PreparedJob prepared{
      .recipe = {.job = job,
                 .model = model,
                 .train_files = {{.key = "train_data",
                                  .digest = hash_text(description.at("train_data").dump())}},
                 .eval_digest =
                     model.has_eval_data ? hash_text(description.at("eval_data").dump()) : 0},
      .provider = make_torch_provider(model, python),
      .replica_start = {{.program = path_in(arguments.at("command")),
                         .arguments = {"holdfast", "replica"}},
                        fork_worker},
      .train_examples = examples,
      .likely_train_examples = description.at("likely_train_examples"),
      .devices = {.gpus = census.gpus,
                  .host_workers = count_of(Role::worker),
                  .host_servers = count_of(Role::ps)},
      .began = arguments.at("began"),
      .summary = description.at("summary"),
      .notes = description.at("notes"),
      .warnings = description.at("warnings")};
  if (const std::string listing = description.at("train_listing"); !listing.empty()) {
    prepared.recipe.job.data.train.listing = std::make_shared<const std::string>(listing);
  }
  // PyTorch has its own bf16 on any processor.
  Job in_fp32 = job;
  in_fp32.train.precision = Precision::fp32;
  if (prepared.devices.host_workers > 0) {
    require_device(in_fp32, census);
    if (std::string note = describe_devices(in_fp32, census, needs.replicas.workers); !note.empty())
      prepared.notes.push_back(std::move(note));
  }
  require_live_table_rates(job, model.layout, prepared.likely_train_examples);
  const ModelSummary summary = summary_of_tensors(model.layout);
  require_memory(job, summary, needs.replicas);
  prepared.table_bytes = memory_for_shards(job, summary, needs.replicas);
  const StartupWatchdog watchdog("the model directory " + needs.model_dir.value(),
                                 from_seconds(job.cluster.wait_seconds));
  check_model_dir(*needs.model_dir);
  return prepared;
}

/// result.json, and the export's weights at `address`. Null unless the job has finished.
Json take_result(const Store& store, const PreparedJob& job, const Json& address) {
  const std::optional<Result> result = result_of_finished(store, job);
  if (!result) return {};
  const ParameterLayout& layout = job.recipe.model.layout;
  std::ranges::copy(SavedWeights::of_export(store, kExportFolder, layout).read_dense(layout),
                    pointer_in<float>(address));
  return Json::parse(to_json(*result));
}

Json supervise_fit(const Json& arguments) {
  TrainOptions options = options_in(arguments);
  const std::string model_dir = model_dir_of(options);
  const Callback python = callback_in(arguments, model_dir);
  const Json& description = arguments.at("description");

  std::optional<PreparedJob> prepared;
  const auto check = [&](const Job& job, const Needs& needs) {
    // It is thrown from here so that only one of mpirun's ranks reports it.
    if (description.is_null()) throw InputError(arguments.at("refusal"));
    prepared = prepare_fit(description, arguments, python, job, needs);
    prepared->on_chief = [](Store& store) { remove_exceptions(store); };
    return *prepared;
  };
  // A launcher's tasks must settle on one job, even if one of them then leaves its GPUs unused.
  const Json& gpus = arguments.at(launcher_counts_workers() ? "found_gpus" : "usable_gpus");
  options.provided = {job_in(arguments), check, census_in(gpus)};

  StandardConsole console(arguments.at("draws_bar") || has_terminal());
  const End end = train(options, console);
  const bool has_failed = end.exit_status == kFailed || end.exit_status == kBadInput;
  if (has_failed) note_failure(end.line);
  if (!has_failed && !end.line.empty()) console.say(end.line);

  const std::unique_ptr<ModelDirectory> store = open_model_directory(model_dir);
  const bool may_be_finished = prepared && end.exit_status == kFinished;
  return {{"exit_status", end.exit_status},
          {"line", end.line},
          {"is_chief", end.is_answer},
          {"exceptions", end.is_answer ? read_exceptions(*store) : Json::array()},
          {"result",
           may_be_finished ? take_result(*store, *prepared, arguments.at("weights")) : Json()}};
}

Json run_fit_worker(const Json& arguments) {
  const Json& files = arguments.at("files");
  const Callback python = callback_in(arguments, model_dir_of(options_in(arguments)));
  run_replica(
      [&](const Recipe& recipe, const ReplicaDevice& device) {
        Json place{{"slices", recipe.job.train.slices}};
        if (device.gpu) {
          place["gpu"] = {{"ordinal", device.ordinal},
                          {"stream", address_of(device.gpu->share(GpuQueue::compute))},
                          {"holds_weights", device.holds_weights}};
        }
        python("place_replica", place);
        return make_torch_provider(recipe.model, python);
      },
      {files.at(0), files.at(1), files.at(2), files.at(3)});
}

}  // namespace

/// The job with its settings applied and every default.
extern "C" char* holdfast_settle_job(const char* text) {
  return answer(text, [](const Json& arguments) {
    const std::vector<std::string> overrides = arguments.at("overrides");
    Job job = job_from_json(arguments.at("job").dump(), kOrigin, overrides);
    if (job.has_default_slices)
      job.train.slices = std::min(job.train.slices, most_default_slices(job));
    return Json::parse(to_json(job));
  });
}

/// For the process that will supervise, before it forks or starts a thread.
extern "C" char* holdfast_set_up_process(const char* text) {
  return answer(text, [](const Json& /*arguments*/) {
    set_up_process();
    widen_default_binding();
    return Json();
  });
}

/// The host's GPUs. If there are any, also this process's own and the job's likely slices. It
/// starts CUDA, which no fork of this process can then use.
extern "C" char* holdfast_find_gpus(const char* text) { return answer(text, find_gpus); }

/// Runs this process's part in the job, and says how it has ended.
extern "C" char* holdfast_supervise(const char* text) { return answer(text, supervise_fit); }

/// Runs a worker or an evaluator, and ends the process.
extern "C" char* holdfast_run_worker(const char* text) { return answer(text, run_fit_worker); }

}  // namespace holdfast
