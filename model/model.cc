#include "model/model.h"

#include <optional>
#include <string_view>

#include "compute/cpu/cpu_device.h"
#include "job/model_schema.h"
#include "model/graph.h"
#include "model/network.h"

namespace holdfast {
namespace {

std::size_t parameters_of(const Graph& graph, std::string_view layer) {
  std::size_t count = 0;
  for (const GraphNode& node : graph.nodes) {
    if (node.name != layer) continue;
    for (std::size_t number = 0; number < node.tensors.size(); ++number) {
      count += element_count(graph.tensor(node, number).shape);
    }
  }
  return count;
}

class LayeredModel final : public Trainable {
 public:
  LayeredModel(const Job& job, std::vector<float> frozen)
      : frozen_(std::move(frozen)),
        device_(make_cpu_device(job.train.threads)),
        network_(build_graph(job), *device_),
        clip_norm_(job.optimizer.clip_norm),
        clip_value_(job.optimizer.clip_value) {
    network_.set_frozen(frozen_);
    network_.reserve_for_training(slice_capacity(job.train));
  }

  SliceLoss compute(const Batch& batch, RandomKey noise, std::span<const float> weights,
                    std::span<Lookup> lookups, std::span<float> gradient) override {
    const double loss = network_.differentiate(batch, noise, weights, lookups, gradient);
    const double weight = network_.total_weight(batch);
    if (clips()) clip(gradient, lookups, weight);
    return {.loss = loss, .weight = weight};
  }

  SliceLoss start(const Batch& batch, RandomKey noise, std::span<const float> weights,
                  std::span<Lookup> lookups, std::span<float> gradient) override {
    // Nothing is final before it is clipped.
    if (clips()) return compute(batch, noise, weights, lookups, gradient);
    return {.loss = network_.start(batch, noise, weights, lookups, gradient),
            .weight = network_.total_weight(batch)};
  }

  std::size_t go_on(std::size_t offset) override {
    return clips() ? 0 : network_.go_back_to(offset);
  }

 private:
  bool clips() const { return clip_norm_ || clip_value_; }

  void clip(std::span<float> gradient, std::span<Lookup> lookups, double weight) {
    parts_.clear();
    std::size_t begin = 0;
    for (const Parameter& tensor : network_.graph().layout.tensors) {
      if (!tensor.is_statistic) continue;
      parts_.push_back(gradient.subspan(begin, tensor.offset - begin));
      begin = tensor.offset + element_count(tensor.shape);
    }
    parts_.push_back(gradient.subspan(begin));
    for (Lookup& lookup : lookups) parts_.emplace_back(lookup.gradient.values);
    // The limits are for the mean, and this is the sum.
    if (clip_norm_) device_->clip_norm(parts_, *clip_norm_ * weight);
    if (!clip_value_) return;
    for (const std::span<float> part : parts_) device_->clip_values(part, *clip_value_ * weight);
  }

  std::vector<float> frozen_;
  std::unique_ptr<Device> device_;
  Network network_;
  std::optional<double> clip_norm_;
  std::optional<double> clip_value_;
  std::vector<std::span<float>> parts_;
};

}  // namespace

ModelSummary describe_model(const Job& job) {
  const Graph graph = build_graph(job);
  ModelSummary summary{.layout = graph.layout};
  for (std::size_t index = 0; index < graph.layers.size(); ++index) {
    const LayerSpec& layer = job.model.layers[index];
    summary.layers.push_back({.name = layer.name,
                              .type = std::string(type_name(layer)),
                              .shape = graph.nodes[graph.layers[index]].shape,
                              .parameters = parameters_of(graph, layer.name),
                              .table = graph.nodes[graph.layers[index]].table});
    summary.parameter_count += summary.layers.back().parameters;
  }
  return summary;
}

std::unique_ptr<Trainable> make_trainable(const Job& job, std::vector<float> frozen) {
  return std::make_unique<LayeredModel>(job, std::move(frozen));
}

}  // namespace holdfast
