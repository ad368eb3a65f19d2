// line_fit MODEL_DIR WORKERS [KEY=VALUE]...: a second provider, in a program that has nothing of
// model/ or data/. It fits a line. A worker dies in the third epoch if there is a file
// `crash-once`.

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "checkpoint/initial_checkpoint.h"
#include "checkpoint/shard_file.h"
#include "core/base/hash.h"
#include "core/job/job_file.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/host_setup.h"
#include "launch/supervisor/replica.h"

namespace holdfast {
namespace {

constexpr std::uint32_t kExamples = 200;

/// Takes the request's examples, which are numbers, and returns the cursor after them.
Cursor take(const SliceRequest& request, std::vector<std::uint64_t>& examples) {
  examples.clear();
  Cursor next = request.from;
  const auto upcoming = [&] { return index_of(request.lane) + (next.taken * request.lanes); };
  for (; upcoming() < kExamples && examples.size() < request.examples; ++next.taken)
    examples.push_back(upcoming());
  next.dry = upcoming() >= kExamples;
  return next;
}

float x_of(std::uint64_t example) {
  return static_cast<float>((2 * RandomKey(1).uniform(example)) - 1);
}

/// How far the line in `weights` is from y = 3x - 2.
float error_of(std::span<const float> weights, float x) {
  return (weights[0] * x) + weights[1] - ((3 * x) - 2);
}

class Computer final : public SliceComputer {
 public:
  void read(std::size_t /*slot*/, SliceReport& slice, std::vector<Lookup>& /*lookups*/) override {
    const Cursor& from = slice.request.from;
    if (from.epoch == 2 && std::filesystem::remove("crash-once"))
      static_cast<void>(std::raise(SIGKILL));
    slice.next = take(slice.request, examples_);
    slice.examples = static_cast<std::uint32_t>(examples_.size());
    slice.omitted.counters[0] = std::ranges::count(examples_, 13);
  }

  void start(std::size_t /*slot*/, RandomKey /*noise*/, std::span<const float> weights,
             std::span<Lookup> /*lookups*/, std::span<float> gradient) override {
    std::ranges::fill(gradient, 0.0F);
    loss_ = 0;
    for (const std::uint64_t example : examples_) {
      const float error = error_of(weights, x_of(example));
      loss_ += error * error;
      gradient[0] += 2 * error * x_of(example);
      gradient[1] += 2 * error;
    }
  }

  std::size_t backward_to(std::size_t /*offset*/) override { return 0; }

  void finish(SliceReport& slice) override {
    slice.loss = loss_;
    slice.weight = slice.examples;
  }

 private:
  std::vector<std::uint64_t> examples_;
  double loss_ = 0;
};

/// Its sums are the largest error.
class Scorer final : public PartEvaluator {
 public:
  EvalResult evaluate(WeightReader& weights, const EvalRange& range,
                      std::atomic<std::uint64_t>& examples) override {
    float worst = 0;
    for (std::uint32_t example = 0; example < kExamples; ++example) {
      if (range.part && example % kEvaluationParts != range.part) continue;
      worst = std::max(worst, std::abs(error_of(weights.dense(), x_of(kExamples + example))));
      ++examples;
    }
    const std::span<const std::byte> bytes = std::as_bytes(std::span(&worst, 1));
    return {.examples = examples, .sums = {bytes.begin(), bytes.end()}};
  }
};

class LineFit final : public Provider {
 public:
  ModelDescription describe() const override {
    return {.layout = {.tensors = {{.name = "line", .shape = {2}}}, .size = kTensorAlignment},
            .has_initial_checkpoint = true,
            .code_digest = hash_text(environment("LINE_FIT_CODE").value_or("")),
            .model_json = R"({"model": "a line"})",
            .counters = {{"thirteens", "thirteen", "thirteens"}},
            .has_eval_data = true};
  }

  void require_same_data(const Recipe& /*saved*/, const Recipe& /*wanted*/) const override {}

  // For plain SGD, which has no state.
  void write_initial_weights(Store& store, const Recipe& recipe) const override {
    const std::vector<float> weights = [] {
      std::vector<float> line(kTensorAlignment);
      line[0] = line[1] = 50;
      return line;
    }();
    const ShardFile shard = write_shard(store, 0, std::string(kOriginShardName),
                                        {.count = weights.size()}, weights, {});
    write_manifest(
        store,
        {.recipe = recipe, .progress = initial_progress(recipe.job.train), .shards = {shard}});
  }

  std::unique_ptr<SliceComputer> open_training(const Store& /*store*/) const override {
    return std::make_unique<Computer>();
  }
  std::unique_ptr<PartEvaluator> open_evaluation() const override {
    return std::make_unique<Scorer>();
  }

  std::vector<Score> score(std::span<const std::vector<std::byte>> sums) const override {
    float worst = 0;
    for (const std::vector<std::byte>& bytes : sums) {
      float part = 0;
      std::memcpy(&part, bytes.data(), sizeof part);
      worst = std::max(worst, part);
    }
    return {{.name = "loss", .value = worst}};
  }
};

End train(const std::string& model_dir, std::uint32_t workers,
          std::span<const std::string> settings, Console& console) {
  const Job job =
      job_from_json(R"({"provider": "line_fit", "optimizer": {"type": "sgd", "learning_rate": 0.1},
      "train": {"batch_size": 16, "slices": 4, "epochs": 20}})",
                    "line_fit", settings);
  const Address loopback{.host = std::string(kLoopback)};
  ClusterSpec spec{.tasks = {{{.role = Role::master}, loopback}},
                   .workers = workers,
                   .servers = job.train.strategy == Strategy::allreduce ? 0U : 1U};
  if (spec.servers > 0) spec.tasks.push_back({{.role = Role::ps}, loopback});
  for (std::uint32_t index = 0; index < workers; ++index)
    spec.tasks.push_back({{Role::worker, index}, loopback});

  const auto provider = std::make_shared<LineFit>();
  HostSetup host({.recipe = {.job = job, .model = provider->describe()},
                  .provider = provider,
                  .replica_start = {{.program = std::string(kThisProgram),
                                     .arguments = {"line_fit", "replica"}}},
                  .summary = "a line"},
                 model_dir, spec, console);
  const std::optional<End> end = host.prepare(std::nullopt, "none");
  return end ? *end : host.serve();
}

}  // namespace

}  // namespace holdfast

int main(int argc, char** argv) {
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  holdfast::StandardConsole console(false);
  try {
    if (arguments.at(0) == "replica") {
      holdfast::run_replica([](const auto& /*recipe*/, const auto& /*device*/) {
        return std::make_unique<holdfast::LineFit>();
      });
    }
    const holdfast::End end = holdfast::train(arguments.at(0), std::stoul(arguments.at(1)),
                                              std::span(arguments).subspan(2), console);
    console.say(end.line);
    return end.exit_status;
  } catch (const holdfast::InputError& error) {
    console.fail(error.what());
    return holdfast::kBadInput;
  }
}
