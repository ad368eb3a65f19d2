#include "worker/evaluator.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "fault/shard_file.h"
#include "model/evaluation.h"
#include "model/export.h"
#include "report/files.h"

namespace holdfast {
namespace {

/// Fixed, because the size of a product changes its rounding, and a score should not depend on how
/// the model was trained.
constexpr std::uint32_t kBatchSize = 256;

}  // namespace

std::vector<float> read_export(const Store& store, std::string_view folder,
                               const ParameterLayout& layout) {
  const std::string name = fmt::format("{}/{}", folder, kWeightsName);
  const std::optional<std::string> file = store.read_text(name);
  if (!file) throw InputError(fmt::format("{} is missing", store.locate(name)));
  std::vector<float> weights(layout.size);
  load_safetensors(std::as_bytes(std::span(*file)), layout, weights, store.locate(name));
  return weights;
}

Tally evaluate(const Job& job, Dataset& data, std::span<const float> weights,
               const Evaluate& request, std::atomic<std::uint64_t>& examples) {
  std::vector<SliceRequest> lanes;
  for (std::uint32_t part = 0; part < request.parts; ++part) {
    if (request.task.part.value_or(part) != part) continue;
    lanes.push_back({.lane = lane_at(part), .lanes = request.parts});
  }
  const std::uint64_t most =
      request.max_examples > 0 ? request.max_examples : std::numeric_limits<std::uint64_t>::max();
  Evaluation evaluation(job);
  Batch batch;
  Omissions omitted;
  while (!lanes.empty() && evaluation.examples() < most) {
    for (std::size_t turn = 0; turn < lanes.size() && evaluation.examples() < most; ++turn) {
      const std::uint64_t share = ((most - evaluation.examples() - 1) / (lanes.size() - turn)) + 1;
      lanes[turn].examples = static_cast<std::uint32_t>(std::min<std::uint64_t>(share, kBatchSize));
      lanes[turn].from = data.read(lanes[turn], batch);
      omitted += batch.omitted;
      if (omitted.damaged > job.data.max_bad_records) {
        throw InputError(too_much_damage(job.data, batch.damage));
      }
      evaluation.add(batch, weights, {});
      examples = evaluation.examples();
    }
    std::erase_if(lanes, [](const SliceRequest& lane) { return lane.from.dry; });
  }
  return {.examples = evaluation.examples(), .sums = evaluation.scores()};
}

void Evaluator::take(const Evaluate& request) {
  next_.reset();
  if (request.task == report_.task) return;
  if (report_.is_done) {
    start(request);
  } else {
    next_ = request;
  }
}

void Evaluator::start(const Evaluate& request) {
  report_ = {.task = request.task};
  examples_ = 0;
  advanced_ = context_.now();
  auto tally = std::make_shared<Tally>();
  context_.runtime.run(
      Background::compute, [this, tally, request] { *tally = work(request); },
      [this, tally](const std::exception_ptr& error) {
        report_.is_done = true;
        report_.tally = std::move(*tally);
        if (error) {
          report_.error = message_of(error);
          context_.log("cannot evaluate: " + report_.error);
        }
        on_done_();
        if (const std::optional<Evaluate> next = std::exchange(next_, std::nullopt)) start(*next);
      });
}

Tally Evaluator::work(const Evaluate& request) {
  const Charter& charter = context_.charter;
  if (loaded_for_ != request.task.sitting) {
    const Store& store = context_.store;
    weights_ = request.checkpoint ? read_weights(store, read_manifest(store, *request.checkpoint))
                                  : read_export(store, kExportFolder, charter.layout);
    loaded_for_ = request.task.sitting;
  }
  if (!data_) replace_data(workload_.open_data(Split::eval));
  try {
    return evaluate(charter.job, *data_, weights_, request, examples_);
  } catch (const Error&) {
    replace_data(nullptr);  // Data that has failed once is opened afresh.
    throw;
  }
}

// The old one is closed outside the lock, since that waits for its reads.
void Evaluator::replace_data(std::unique_ptr<Dataset> data) {
  const std::scoped_lock lock(data_mutex_);
  data_.swap(data);
}

void Evaluator::describe(WorkerReport& report) {
  if (!report_.is_done) {
    const std::uint64_t examples = examples_;
    if (std::exchange(report_.tally.examples, examples) != examples) advanced_ = context_.now();
    report.busy_for = context_.now() - advanced_;
    const std::scoped_lock lock(data_mutex_);
    report.reading = data_ && report.busy_for > kHeartbeat ? data_->waiting_for() : "";
  }
  report.evaluation = report_;
}

}  // namespace holdfast
