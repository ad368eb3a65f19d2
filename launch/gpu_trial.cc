#include "launch/gpu_trial.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <list>

#include "checkpoint/manifest.h"
#include "compute/cuda/gpu_math.h"
#include "core/base/awake_clock.h"
#include "core/base/exit_status.h"
#include "core/base/memory_file.h"
#include "core/base/text.h"
#include "core/params/initializers.h"
#include "data/dataset.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/replica_start.h"
#include "model/graph.h"
#include "model/id_finder.h"
#include "model/model.h"
#include "report/json.h"

namespace holdfast {
namespace {

/// Enough for batch statistics, and quick on one core.
constexpr std::size_t kMostExamples = 16;

/// How far a GPU may be from the CPU in fp32, as shares of the loss and of the gradient's norm.
/// Rounding flips a few ReLUs, which deep networks amplify; a wrong kernel is off by the whole.
struct Tolerance {
  double loss = 0;
  double gradient = 0;
};
constexpr Tolerance kFp32Tolerance{.loss = 1e-3, .gradient = 0.05};
constexpr Tolerance kBf16Tolerance{.loss = 0.05, .gradient = 0.75};

struct TrialOutcome {
  double loss = 0;
  /// The dense gradient, and then that of each table's rows.
  std::vector<float> gradient;
};

/// The job's first examples and weights.
class Trial {
 public:
  explicit Trial(Job job) : job_(std::move(job)), layout_(describe_model(job_).layout) {
    const auto examples =
        static_cast<std::uint32_t>(std::min(slice_capacity(job_.train), kMostExamples));
    job_.train.batch_size = examples;
    job_.train.slices = 1;
    open_dataset(job_, Split::train)->read({.examples = examples}, batch_);
    if (batch_.size == 0) throw Error("there was no example to try it on");
    const RandomKey key = RandomKey(job_.seed).with("weights");
    weights_.resize(layout_.whole_size());
    initialize_parameters(layout_, key, 0, weights_);
    IdFinder().find(layout_.tables, batch_, lookups_);
    for (Lookup& lookup : lookups_) {
      for (std::size_t i = 0; i < lookup.rows.size(); ++i) {
        lookup.rows[i] = static_cast<float>((key.uniform(i) - 0.5) / 10);
      }
    }
  }

  TrialOutcome on_cpu() { return compute(*model_of(Precision::fp32, {}), *host_math()); }

  /// Computes as a worker of the job would on this GPU. Throws Error if the bytes do not repeat.
  TrialOutcome on(const std::shared_ptr<Accelerator>& gpu, Precision precision) {
    const bool holds_weights = job_.train.strategy == Strategy::allreduce;
    const auto math = holds_weights ? make_gpu_math(gpu, GpuQueue::compute) : host_math();
    const auto model = model_of(precision, ModelGpu{.gpu = gpu, .holds_weights = holds_weights});
    TrialOutcome first = compute(*model, *math);
    const TrialOutcome second = compute(*model, *math);
    if (!std::ranges::equal(std::as_bytes(std::span(first.gradient)),
                            std::as_bytes(std::span(second.gradient)))) {
      throw Error("it gave two gradients for the same examples");
    }
    return first;
  }

 private:
  std::unique_ptr<Trainable> model_of(Precision precision, std::optional<ModelGpu> gpu) {
    job_.train.precision = precision;
    const std::span<const float> frozen = std::span(weights_).subspan(layout_.size);
    return make_trainable(job_, {frozen.begin(), frozen.end()}, std::move(gpu));
  }

  TrialOutcome compute(Trainable& model, VectorMath& math) {
    const auto weights = math.allocate(layout_.size, Memory::heap);
    const auto gradient = math.allocate(layout_.size, Memory::heap);
    math.upload(std::span(weights_).first(layout_.size), weights->values());
    model.hold_weights(weights->values());
    TrialOutcome outcome{.gradient = std::vector<float>(layout_.size)};
    outcome.loss =
        model.compute(batch_, RandomKey(job_.seed), weights->values(), lookups_, gradient->values())
            .loss;
    math.wait(math.fence());
    math.download(gradient->values(), outcome.gradient);
    for (const Lookup& lookup : lookups_) {
      const std::vector<float>& rows = lookup.gradient.values;
      outcome.gradient.insert(outcome.gradient.end(), rows.begin(), rows.end());
    }
    return outcome;
  }

  Job job_;
  ParameterLayout layout_;
  Batch batch_;
  std::vector<float> weights_;
  std::vector<Lookup> lookups_;
};

void require_close(const TrialOutcome& actual, const TrialOutcome& expected, Tolerance tolerance,
                   std::string_view precision) {
  double squares = 0;
  double squared_errors = 0;
  for (std::size_t i = 0; i < expected.gradient.size(); ++i) {
    squares += std::pow(double{expected.gradient[i]}, 2);
    squared_errors += std::pow(double{actual.gradient[i]} - expected.gradient[i], 2);
  }
  // The job itself says what is wrong with a model that is not finite on the CPU.
  if (!std::isfinite(expected.loss + squares)) return;
  if (!(std::abs(actual.loss - expected.loss) <= tolerance.loss * std::abs(expected.loss))) {
    throw Error(fmt::format("its {} loss was {:.6g} where the CPU's was {:.6g}", precision,
                            actual.loss, expected.loss));
  }
  if (!(std::sqrt(squared_errors) <= tolerance.gradient * std::sqrt(squares))) {
    throw Error(fmt::format("its {} gradient was {:.0f}% off the CPU's", precision,
                            100 * std::sqrt(squared_errors / squares)));
  }
}

struct TrialProcess {
  TrialProcess(const Job& job, const Gpu& gpu)
      : order(dump({{"recipe", to_json(Recipe{.job = job})}, {"gpu", gpu.ordinal}})),
        process({.program = std::string(kThisProgram),
                 .arguments = {"holdfast", std::string(kGpuTrialCommand)},
                 .descriptors = {0, 1, 2, order.descriptor(), exit_message.descriptor()}}) {}

  MemoryFile order;
  MemoryFile exit_message;
  Subprocess process;
};

}  // namespace

std::vector<std::string> try_gpus(const Job& job, std::span<const Gpu> gpus) {
  const Duration timeout = from_seconds(job.cluster.stuck_seconds);
  const Instant deadline = awake_now() + timeout;
  std::list<TrialProcess> trials;
  for (const Gpu& gpu : gpus) trials.emplace_back(job, gpu);

  std::vector<std::string> faults;
  for (TrialProcess& trial : trials) {
    const std::optional<int> status =
        trial.process.wait_for(std::max(deadline - awake_now(), Duration{}));
    std::string& fault = faults.emplace_back(read_from_start(trial.exit_message.descriptor()));
    if (!status) {
      fault = fmt::format("it did not end within {} (cluster.stuck_seconds)", to_string(timeout));
    } else if (fault.empty() && *status != 0) {
      fault = fmt::format("it crashed with status {}", shell_status(*status));
    }
  }
  return faults;
}

int run_gpu_trial() {
  const Json order = Json::parse(read_from_start(ReplicaFiles().assignment), nullptr, false);
  if (!order.is_object()) throw InputError("this command is for `holdfast train` to run");
  try {
    const Job job = recipe_from_json(order.at("recipe").get<std::string>(), "the trial").job;
    const std::shared_ptr<Accelerator> gpu = open_gpu(order.at("gpu"));
    Trial trial(job);
    const TrialOutcome expected = trial.on_cpu();
    require_close(trial.on(gpu, Precision::fp32), expected, kFp32Tolerance, "fp32");
    if (job.train.precision == Precision::bf16) {
      require_close(trial.on(gpu, Precision::bf16), expected, kBf16Tolerance, "bf16");
    }
    return kFinished;
  } catch (const Error& error) {
    static_cast<void>(
        ::write(ReplicaFiles().exit_message, error.what(), std::strlen(error.what())) < 0);
    return kFailed;
  }
}

}  // namespace holdfast
