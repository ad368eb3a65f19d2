#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compute/device.h"
#include "compute/host_copies.h"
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

  /// `prepare` is called before each node's forward pass, for example to upload its weights.
  void before_each_node(std::function<void(const GraphNode&)> prepare) {
    prepare_ = std::move(prepare);
  }

  /// Allocates the memory for training on up to `examples`. Throws Error if it cannot be had.
  void reserve_for_training(std::size_t examples);

  /// These two implement Trainable's functions of the same names, so any thread may call them.
  void stage(const Batch& batch) const;
  void unstage(const Batch& batch) const;

  /// Runs every node, without dropout, and returns the loss.
  double evaluate(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups);
  /// Runs the `wanted` nodes, which include all that they read. Other columns may be empty.
  void infer(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups,
             const std::vector<bool>& wanted);
  /// A node's result in the last `evaluate` or `infer`, for as long as its batch is unchanged.
  ConstMatrix result(std::size_t node) const;

  /// A weight for each example; none if they all weigh 1.
  std::span<const float> example_weights(const Batch& batch) const;
  /// What training divides the batch's loss and gradient by.
  double total_weight(const Batch& batch) const;
  /// Each loss of the last `evaluate`, without its factor.
  std::span<const double> losses() const { return losses_; }

  /// The forward pass of training, which leaves the loss with the device. The arguments must last
  /// until `backward_to` has returned 0, and by then all of `gradient`, and the lookups' gradients,
  /// have been overwritten.
  void start(const Batch& batch, RandomKey noise, std::span<const float> weights,
             std::span<Lookup> lookups, std::span<float> gradient);
  /// As Trainable::backward_to, but it does not download the gradients.
  std::size_t backward_to(std::size_t offset);

  /// The looked-up rows of the last pass, and their gradients.
  std::span<const TableValues> tables() const { return tables_; }
  /// A device that is not the host keeps the lookups' gradients in its own memory. This starts
  /// their download.
  DownloadTicket download_row_gradients(std::span<Lookup> lookups);

 private:
  /// The run-time state of one node.
  struct Stage {
    std::unique_ptr<Layer> layer;
    std::vector<Values> inputs;
    Values result;
    /// Only for nodes that lie between a parameter and the loss.
    std::unique_ptr<DeviceArray> gradient_memory;
    /// True once the first of the node's readers has written its share of the gradient.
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
  /// Computes all losses of a training pass, each times its factor, and the gradients of the nodes
  /// that they read.
  void score(const Pass& pass);
  /// The operation for one loss times `factor`, without gradients.
  LossOp scoring_of(const Batch& batch, const GraphLoss& loss, double factor) const;
  /// Each example's own weight times that of its class.
  std::span<const float> training_weights(const Batch& batch, const GraphLoss& loss);
  /// Where one of the node's readers is to write its share of the node's gradient: the gradient
  /// itself for the first, and otherwise spare memory. Empty if the node needs none.
  std::span<float> open_share(std::size_t node, std::size_t spare = 0);
  void close_share(std::size_t node, std::span<const float> share);

  Graph graph_;
  Device& device_;
  std::vector<Stage> stages_;
  /// Temporary memory for a later reader's share of a gradient, until it has been added.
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

  struct BackwardPass {
    Pass pass;
    std::span<float> gradient;
    /// The nodes from this index on have been through the backward pass.
    std::size_t node = 0;
  };
  std::optional<BackwardPass> backward_pass_;
};

}  // namespace holdfast
