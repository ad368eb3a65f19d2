#include "model/model.h"

#include <optional>
#include <string_view>
#include <utility>

#include "compute/cpu/cpu_device.h"
#include "compute/cuda/gpu_device.h"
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

/// A model on a device that is given the weights and the gradient in its own memory.
class LayeredModel final : public Trainable {
 public:
  LayeredModel(const Job& job, std::vector<float> frozen, std::unique_ptr<Device> device)
      : device_(std::move(device)),
        frozen_(std::move(frozen)),
        network_(build_graph(job), *device_) {
    network_.set_frozen(frozen_mirror_.copy_of(*device_, frozen_));
    network_.reserve_for_training(slice_capacity(job.train));
  }

  void hold_weights(std::span<const float> weights) override { device_->hold(weights); }

  void stage(const Batch& batch) override { network_.stage(batch); }
  void unstage(const Batch& batch) override { network_.unstage(batch); }

  void start(const Batch& batch, RandomKey noise, std::span<const float> weights,
             std::span<Lookup> lookups, std::span<float> gradient) override {
    network_.start(batch, noise, weights, lookups, gradient);
    weight_ = network_.total_weight(batch);
    lookups_ = lookups;
    is_unfinished_ = true;
  }

  std::size_t backward_to(std::size_t offset) override {
    if (!is_unfinished_) return 0;
    const std::size_t reached = network_.backward_to(offset);
    if (reached > 0) return reached;
    is_unfinished_ = false;
    device_->await(network_.download_row_gradients(lookups_));
    return 0;
  }

  SliceLoss finish() override { return {.loss = device_->loss(), .weight = weight_}; }

 private:
  std::unique_ptr<Device> device_;
  std::vector<float> frozen_;
  DeviceMirror frozen_mirror_;
  Network network_;
  double weight_ = 0;
  std::span<Lookup> lookups_;
  /// Some of the gradient is not final yet.
  bool is_unfinished_ = false;
};

}  // namespace

ModelSummary describe_model(const Job& job) {
  const Graph graph = build_graph(job);
  ModelSummary summary{.layout = graph.layout};
  for (std::size_t index = 0; index < graph.layers.size(); ++index) {
    const LayerSpec& layer = job.model.layers[index];
    summary.layers.push_back({.name = layer.name,
                              .type = std::string(layer.type().name),
                              .is_view = layer.type().is_view(),
                              .shape = graph.nodes[graph.layers[index]].shape,
                              .parameters = parameters_of(graph, layer.name),
                              .table = graph.nodes[graph.layers[index]].table});
    summary.parameter_count += summary.layers.back().parameters;
  }
  return summary;
}

std::unique_ptr<Trainable> make_trainable(const Job& job, std::vector<float> frozen,
                                          std::optional<ModelGpu> gpu) {
  std::unique_ptr<Device> device =
      gpu ? make_gpu_device(std::move(gpu->gpu), factors_of(job), std::move(gpu->log))
          : make_cpu_device(job.train.threads, factors_of(job));
  if (gpu && !gpu->holds_weights) return make_offloaded_model(job, frozen, std::move(device));
  return std::make_unique<LayeredModel>(job, std::move(frozen), std::move(device));
}

}  // namespace holdfast
