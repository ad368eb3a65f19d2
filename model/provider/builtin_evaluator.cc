#include "model/provider/builtin_evaluator.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/base/serialize.h"
#include "model/id_finder.h"
#include "model/metrics/evaluation.h"
#include "model/model.h"
#include "model/provider/eval_images.h"

namespace holdfast {
namespace {

class BuiltinEvaluator final : public PartEvaluator {
 public:
  BuiltinEvaluator(const Job& job, std::unique_ptr<Dataset> data, UnknownIdCounter* unknown_ids)
      : job_(job),
        data_(std::move(data)),
        tables_(describe_model(job).layout.tables),
        unknown_ids_(unknown_ids) {}

  EvalResult evaluate(WeightReader& weights, const EvalRange& range,
                      std::atomic<std::uint64_t>& examples) override;
  std::vector<EvalImage> draw_images(WeightReader& weights) override {
    return draw_eval_images(job_, *data_, kEvaluationParts, weights);
  }
  std::string waiting_for() const override { return data_->waiting_for(); }

 private:
  const Job& job_;
  std::unique_ptr<Dataset> data_;
  std::vector<TableLayout> tables_;
  IdFinder finder_;
  UnknownIdCounter* unknown_ids_;
};

// Each part is a lane of the data.
EvalResult BuiltinEvaluator::evaluate(WeightReader& weights, const EvalRange& range,
                                      std::atomic<std::uint64_t>& examples) {
  std::vector<SliceRequest> lanes;
  for (std::uint32_t part = 0; part < kEvaluationParts; ++part) {
    if (range.part.value_or(part) != part) continue;
    lanes.push_back({.lane = lane_at(part), .lanes = kEvaluationParts});
  }
  const std::uint64_t most =
      range.max_examples > 0 ? range.max_examples : std::numeric_limits<std::uint64_t>::max();
  Evaluation evaluation(job_, kEvaluationParts);
  const std::uint64_t batch_size = evaluation.batch_size();
  std::vector<Batch> batches(weights.batches_at_once());
  std::vector<LaneId> sources(batches.size());
  std::size_t waiting = 0;
  std::vector<std::vector<Lookup>> lookups(batches.size());
  const auto score_waiting = [&] {
    const std::size_t ready = std::exchange(waiting, 0);
    for (std::size_t i = 0; i < ready; ++i) finder_.find(tables_, batches[i], lookups[i]);
    weights.look_up(std::span(lookups).first(ready));
    for (std::size_t i = 0; i < ready; ++i) {
      if (unknown_ids_ != nullptr) unknown_ids_->add(batches[i], lookups[i]);
      evaluation.add(batches[i], weights.dense(), lookups[i], index_of(sources[i]));
      examples = evaluation.examples();
    }
  };

  Omissions omitted;
  std::string damage;
  for (std::uint64_t read = 0; !lanes.empty() && read < most;) {
    for (std::size_t turn = 0; turn < lanes.size() && read < most; ++turn) {
      const std::uint64_t share = ((most - read - 1) / (lanes.size() - turn)) + 1;
      lanes[turn].examples = static_cast<std::uint32_t>(std::min(share, batch_size));
      sources[waiting] = lanes[turn].lane;
      Batch& batch = batches[waiting++];
      lanes[turn].from = data_->read(lanes[turn], batch);
      read += batch.size;
      omitted += batch.omitted;
      if (!batch.damage.empty()) damage = batch.damage;
      if (omitted.damaged > job_.data.max_bad_records) {
        throw InputError(too_much_damage(job_.data, batch.damage));
      }
      if (waiting == batches.size()) score_waiting();
    }
    std::erase_if(lanes, [](const SliceRequest& lane) { return lane.from.dry; });
  }
  score_waiting();
  EvalResult result{.examples = evaluation.examples(), .omitted = omitted, .damage = damage};
  serialize(result.sums, evaluation.sums());
  return result;
}

}  // namespace

std::unique_ptr<PartEvaluator> make_part_evaluator(const Job& job, std::unique_ptr<Dataset> data,
                                                   UnknownIdCounter* unknown_ids) {
  return std::make_unique<BuiltinEvaluator>(job, std::move(data), unknown_ids);
}

std::vector<Score> score_sums(const Job& job, std::span<const std::vector<std::byte>> sums) {
  std::vector<HeadSums> total;
  for (std::span<const std::byte> bytes : sums) {
    std::vector<HeadSums> part;
    deserialize(bytes, part);
    add_sums(total, part);
  }
  return scores_of(heads_of(job, build_graph(job)), total);
}

}  // namespace holdfast
