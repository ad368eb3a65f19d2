#include "core/job/schema.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <limits>

#include "core/job/data_schema.h"
#include "core/job/features_schema.h"
#include "core/job/following.h"
#include "core/job/migration.h"
#include "core/job/model_schema.h"
#include "core/job/name_forms.h"
#include "core/job/optimizer_schema.h"
#include "core/job/ranges.h"

namespace holdfast {
namespace {

using form::Choice;
using form::Flag;
using form::Name;
using form::TableOf;
using form::Whole;

// In the order of the enumerators in job.h.
constexpr auto kRestores = words("all", "weights");
constexpr auto kModes = words("sync", "async");
constexpr auto kStrategies = words("auto", "parameter_server", "allreduce");
constexpr auto kDevices = words("auto", "cpu", "cuda");
constexpr auto kPrecisions = words("fp32", "bf16");
constexpr auto kOutOfTime = words("stop", "finish");
constexpr auto kTransports = words("auto", "tcp", "mpi");
constexpr auto kCompressions = words("none", "bf16");

constexpr std::uint64_t kMaxSlices = 4096;

void describe_init(Table& table, InitSpec& init) {
  table.omit_if_default("from", init.from, form::Path{});
  table.optional("restore", init.restore, Choice{kRestores});
  table.omit_if_default("earlier_steps", init.earlier_steps, kStepsOrNone);
  table.omit_if_default("continue_schedule", init.continue_schedule, Flag{});
}

/// The largest power of two that leaves 64 examples in a slice, from 2 to 16.
std::uint32_t default_slices(std::uint32_t batch_size) {
  return std::min(std::clamp(std::bit_floor(batch_size / 64), 2U, 16U), batch_size);
}

void describe_train(Table& table, TrainSpec& train) {
  table.optional("batch_size", train.batch_size, kSize);
  table.optional("slices", train.slices, Whole{.least = 1, .most = kMaxSlices});
  if (table.lacks("slices")) train.slices = default_slices(train.batch_size);
  if (table.given("slices") != nullptr && train.slices > train.batch_size) {
    refuse(*table.given("slices"),
           fmt::format("is {}, but a batch of {} (train.batch_size) cannot have more slices than "
                       "examples",
                       train.slices, train.batch_size));
  }
  table.optional("epochs", train.epochs, kSteps);
  table.optional("max_segments", train.max_segments, kSteps);
  table.optional("max_steps", train.max_steps, kSteps);
  table.optional("max_seconds", train.max_seconds, kSeconds);
  table.optional("on_max_seconds", train.on_max_seconds, Choice{kOutOfTime});
  table.omit_if_default("device", train.device, Choice{kDevices});
  table.omit_if_default("precision", train.precision, Choice{kPrecisions});
  table.optional("threads", train.threads, Whole{.least = 1, .most = 1024});
  table.optional("mode", train.mode, Choice{kModes});
  table.only_if(train.mode == Mode::async, R"(sync training: it needs train.mode = "async")",
                [&] { table.optional("max_staleness", train.max_staleness, kStepsOrNone); });
  table.omit_if_default("strategy", train.strategy, Choice{kStrategies});
  if (const Value* strategy = table.given("strategy");
      strategy != nullptr && train.strategy == Strategy::allreduce && train.mode == Mode::async) {
    refuse(*strategy, R"(is "allreduce", which needs train.mode = "sync")");
  }
}

void describe_eval(Table& table, EvalSpec& eval) {
  table.optional("every_steps", eval.every_steps, kSteps);
  table.only_if(!eval.every_steps, "a job with eval.every_steps",
                [&] { table.optional("every_epochs", eval.every_epochs, kSteps); });
  table.optional("every_seconds", eval.every_seconds, kSeconds);
  table.optional("max_examples", eval.max_examples, kStepsOrNone);
  table.optional("monitor", eval.monitor, Name{});
  table.only_if(eval.every_steps || eval.every_epochs,
                "a job without eval.every_steps or eval.every_epochs", [&] {
                  table.optional("patience", eval.patience, kSize);
                  table.optional("min_delta", eval.min_delta, kNotNegative);
                });
  table.omit_if_default("images", eval.images, Flag{});
}

void describe_checkpoint(Table& table, CheckpointSpec& checkpoint) {
  table.optional("every_seconds", checkpoint.every_seconds, kSeconds);
  table.optional("every_steps", checkpoint.every_steps, kSteps);

  table.optional("keep", checkpoint.keep, Whole{.least = 1, .most = 1'000'000'000});
  table.omit_if_default("max_chain", checkpoint.max_chain, Whole{.least = 1, .most = 1000},
                        checkpoint.max_chain == CheckpointSpec{}.max_chain);
}

void describe_cluster(Table& table, ClusterOptions& cluster) {
  table.optional("transport", cluster.transport, Choice{kTransports});
  table.optional("encrypt", cluster.encrypt, Flag{});
  table.omit_if_default("compression", cluster.compression, Choice{kCompressions});
  table.omit_if_default("nccl", cluster.nccl, Flag{}, cluster.nccl);
  table.omit_if_default("ps_copies", cluster.ps_copies, Whole{.least = 1, .most = 2});
  table.optional("timeout_seconds", cluster.timeout_seconds, kSeconds);
  table.optional("stuck_seconds", cluster.stuck_seconds, kSeconds);
  table.optional("wait_seconds", cluster.wait_seconds, kSeconds);
  table.optional("max_restarts", cluster.max_restarts, Whole{.least = 0, .most = 1'000'000'000});
  table.optional("ps_memory_gb", cluster.ps_memory_gb,
                 form::Real{.least = 0, .most = 1e6, .open_below = true});
}

/// The servers count the damaged records, and the master follows, whichever provider reads.
void describe_provided_data(Table& table, DataSpec& data) {
  table.optional("max_bad_records", data.max_bad_records, kStepsOrNone);
  describe_following(table, data);
}

void describe_job(Table& table, Job& job) {
  table.optional("seed", job.seed,
                 Whole{.least = 0, .most = std::numeric_limits<std::uint64_t>::max()});
  table.omit_if_default("first_format", job.first_format, Whole{.least = 1, .most = kFormatVersion},
                        job.first_format == kFormatVersion);
  table.omit_if_default("provider", job.provider, Name{});
  if (job.provider.empty()) {
    table.required("data", job.data, TableOf<DataSpec>{describe_data});
    table.required("features", job.features, FeaturesForm{});
    table.required("model", job.model, TableOf<ModelSpec>{describe_model_keys});
  } else {
    table.omit_if_default("has_tables", job.provider_has_tables, Flag{});
    if (!job.features.empty() || table.given("features") != nullptr) {
      table.required("data", job.data, TableOf<DataSpec>{describe_data});
      table.required("features", job.features, FeaturesForm{});
    } else {
      table.omit_if_default("data", job.data, TableOf<DataSpec>{describe_provided_data},
                            job.data.max_bad_records == 0 && !job.data.follow);
    }
  }
  table.optional("optimizer", job.optimizer, TableOf<OptimizerSpec>{describe_optimizer});
  table.omit_if_default("init", job.init, TableOf<InitSpec>{describe_init},
                        job.init.from.empty() && !job.init.restore && job.init.earlier_steps == 0);
  table.optional("train", job.train, TableOf<TrainSpec>{describe_train});
  table.optional("eval", job.eval, TableOf<EvalSpec>{describe_eval});
  table.optional("checkpoint", job.checkpoint, TableOf<CheckpointSpec>{describe_checkpoint});
  table.optional("cluster", job.cluster, TableOf<ClusterOptions>{describe_cluster});
}

constexpr TableOf<Job> kJob{describe_job};

}  // namespace

void write_out_format_1_init(Value& root) {
  Value* init = root.find("init");
  if (init == nullptr || init->find("earlier_steps") == nullptr) return;
  if (init->find("continue_schedule") == nullptr) init->set("continue_schedule", Flag::write(true));
}

Job read_keys(const Value& root) {
  require_bearable_ranges(root);
  Job job;
  kJob.read(root, job);
  check_following(root, job);
  if (!job.train.epochs && !job.train.max_steps && !job.data.follow) job.train.epochs = 1;
  const Value* train = root.find("train");
  job.has_default_slices = train == nullptr || train->find("slices") == nullptr;
  return job;
}

Value write_keys(const Job& job) { return kJob.write(job); }

}  // namespace holdfast
