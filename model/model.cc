#include "model/model.h"

#include <optional>
#include <string_view>

#include "compute/cpu/cpu_device.h"
#include "compute/cuda/gpu_device.h"
#include "compute/cuda/gpus.h"
#include "job/model_schema.h"
#include "model/clipping.h"
#include "model/graph.h"
#include "model/network.h"
#include "model/offloaded_model.h"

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

FactorType factors_of(const Job& job) {
  return job.train.precision == Precision::bf16 ? FactorType::bf16 : FactorType::fp32;
}

class LayeredModel final : public Trainable {
 public:
  LayeredModel(const Job& job, std::vector<float> frozen)
      : frozen_(std::move(frozen)),
        device_(make_cpu_device(job.train.threads, factors_of(job))),
        network_(build_graph(job), *device_),
        clipping_(job.optimizer) {
    network_.set_frozen(frozen_);
    network_.reserve_for_training(slice_capacity(job.train));
  }

  SliceLoss compute(const Batch& batch, RandomKey noise, std::span<const float> weights,
                    std::span<Lookup> lookups, std::span<float> gradient) override {
    const double loss = network_.differentiate(batch, noise, weights, lookups, gradient);
    const double weight = network_.total_weight(batch);
    clipping_.apply(network_, gradient, weight);
    return {.loss = loss, .weight = weight};
  }

  SliceLoss start(const Batch& batch, RandomKey noise, std::span<const float> weights,
                  std::span<Lookup> lookups, std::span<float> gradient) override {
    // Nothing is final before it is clipped.
    if (clipping_.is_on()) return compute(batch, noise, weights, lookups, gradient);
    return {.loss = network_.start(batch, noise, weights, lookups, gradient),
            .weight = network_.total_weight(batch)};
  }

  std::size_t go_on(std::size_t offset) override {
    return clipping_.is_on() ? 0 : network_.go_back_to(offset);
  }

 private:
  std::vector<float> frozen_;
  std::unique_ptr<Device> device_;
  Network network_;
  Clipping clipping_;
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

std::unique_ptr<Trainable> make_trainable(const Job& job, std::vector<float> frozen,
                                          std::optional<std::uint32_t> gpu) {
  if (gpu)
    return make_offloaded_model(job, frozen, make_gpu_device(open_gpu(*gpu), factors_of(job)));
  return std::make_unique<LayeredModel>(job, std::move(frozen));
}

}  // namespace holdfast
