#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compute/crossing.h"
#include "compute/device.h"
#include "core/base/random.h"
#include "data/batch.h"
#include "model/graph.h"
#include "model/layers/layer.h"

namespace holdfast {

/// A graph with the memory to run it. Only a batch that is larger than any before it allocates.
/// Batches are never empty, and losses are summed over their examples, each times its weight.
/// `lookups` are as for Trainable. Weights, gradients and results are in the device's memory.
/// One thread at a time may use it.
class Network {
 public:
  /// `device` must outlive the network.
  Network(Graph graph, Device& device);

  const Graph& graph() const { return graph_; }
  Device& device() const { return device_; }

  /// Gives it the frozen tensors, which must outlive it, for calls whose `weights` lack them.
  void set_frozen(std::span<const float> frozen) { frozen_ = frozen; }

  /// `prepare` is called before each node runs forward, and may see to it that its weights are
  /// there.
  void before_each_node(std::function<void(const GraphNode&)> prepare) {
    prepare_ = std::move(prepare);
  }

  /// Makes now the memory for training on up to `examples`. Throws Error if it cannot be had.
  void reserve_for_training(std::size_t examples);

  /// As those of Trainable, and so for any thread.
  void stage(const Batch& batch) const;
  void unstage(const Batch& batch) const;

  /// Runs every node, without dropout, and returns the loss.
  double evaluate(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups);
  /// Runs the `wanted` nodes, which include all that they read. Other columns may be empty.
  void infer(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups,
             const std::vector<bool>& wanted);
  /// A node's result in the last `evaluate` or `infer`, for as long as its batch is unchanged.
  ConstMatrix result(std::size_t node) const;

  /// One for each example; none if they all weigh 1.
  std::span<const float> example_weights(const Batch& batch) const;
  /// What training divides the batch's loss and gradient by.
  double total_weight(const Batch& batch) const;
  /// Each loss of the last `evaluate`, without its factor.
  std::span<const double> losses() const { return losses_; }

  /// Returns the loss, and overwrites all of `gradient`, and the lookups' too, with its gradient.
  double differentiate(const Batch& batch, RandomKey noise, std::span<const float> weights,
                       std::span<Lookup> lookups, std::span<float> gradient);
  /// The same in stages, as for Trainable. This is the forward pass, which leaves the loss with
  /// the device.
  void start(const Batch& batch, RandomKey noise, std::span<const float> weights,
             std::span<Lookup> lookups, std::span<float> gradient);
  std::size_t go_back_to(std::size_t offset);

  /// Of the last pass.
  std::span<const TableValues> tables() const { return tables_; }
  /// A device that is not the host leaves the lookups' gradients there. This orders them down.
  DownloadTicket download_row_gradients(std::span<Lookup> lookups);

 private:
  /// A node at work.
  struct Stage {
    std::unique_ptr<Layer> layer;
    std::vector<Values> inputs;
    Values result;
    /// Only for nodes that lie between a parameter and the loss.
    std::unique_ptr<DeviceArray> gradient_memory;
    /// Once the first of the node's readers has handed back its share.
    bool has_gradient = false;
    std::span<float> gradient;
  };

  struct TableMirrors {
    DeviceMirror rows;
    DeviceMirror gradient;
  };

  /// Makes room for the batch, and starts a pass over it.
  Pass begin(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups);
  void reserve(std::size_t examples, std::size_t steps);
  void reserve_gradients();
  void forward(const Pass& pass);
  /// The pass as this node sees it.
  Pass pass_of(const Pass& pass, std::size_t node) const;
  void run(const Pass& pass, std::size_t node);
  void clear_row_gradients(std::span<Lookup> lookups);
  void backward(const Pass& pass, std::size_t place, std::span<float> gradient);
  /// All losses of a training pass, each times its factor. It begins the gradients of their nodes.
  void score(const Pass& pass);
  /// Of one loss times `factor`, without gradients.
  Scoring scoring_of(const Batch& batch, const GraphLoss& loss, double factor) const;
  /// Each example's own weight times that of its class.
  std::span<const float> training_weights(const Batch& batch, const GraphLoss& loss);
  /// Where one of the node's readers is to write its share of the node's gradient: the gradient
  /// itself for the first, and otherwise spare memory. Empty if the node needs none.
  std::span<float> open_share(std::size_t node, std::size_t spare = 0);
  void close_share(std::size_t node, std::span<const float> share);

  Graph graph_;
  Device& device_;
  std::vector<Stage> stages_;
  /// Lock a later reader's share of a gradient until it has been added.
  std::array<std::unique_ptr<DeviceArray>, 2> shares_;
  std::size_t capacity_ = 0;
  std::size_t step_capacity_ = 0;
  bool has_gradients_ = false;
  std::span<const float> frozen_;
  std::function<void(const GraphNode&)> prepare_;
  std::vector<TableMirrors> table_mirrors_;
  std::vector<TableValues> tables_;
  std::vector<double> losses_;
  std::vector<float> training_weights_;

  struct WayBack {
    Pass pass;
    std::span<float> gradient;
    /// The nodes from here on have had their turn.
    std::size_t node = 0;
  };
  std::optional<WayBack> way_back_;
};

}  // namespace holdfast
