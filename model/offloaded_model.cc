#include "model/offloaded_model.h"

#include <algorithm>
#include <deque>

#include "model/network.h"

namespace holdfast {
namespace {

class OffloadedModel final : public Trainable {
 public:
  OffloadedModel(const Job& job, std::span<const float> frozen, std::unique_ptr<Device> device,
                 std::size_t piece_floats)
      : device_(std::move(device)),
        network_(build_graph(job), *device_),
        layout_(network_.graph().layout),
        piece_floats_(piece_floats),
        weights_(device_->allocate(layout_.whole_size())),
        gradient_(device_->allocate(layout_.size)) {
    device_->upload(frozen, weights_->values().subspan(layout_.size));
    network_.before_each_node([this](const GraphNode& node) { upload_weights_of(node); });
    network_.reserve_for_training(slice_capacity(job.train));
  }

  void hold_weights(std::span<const float> weights) override {
    held_ = weights;
    uploaded_ = 0;
  }

  void stage(const Batch& batch) override { network_.stage(batch); }
  void unstage(const Batch& batch) override { network_.unstage(batch); }

  // The whole backward pass is queued at once, so that the device never waits for the host.
  void start(const Batch& batch, RandomKey noise, std::span<const float> weights,
             std::span<Lookup> lookups, std::span<float> gradient) override {
    expect(weights.size() >= layout_.size && gradient.size() == layout_.size,
           "the weights and the gradient have the model's layout");
    if (weights.data() != held_.data()) hold_weights({});
    source_ = weights;
    const std::span<float> sums = gradient_->values();
    network_.start(batch, noise, weights_->values(), lookups, sums);
    weight_ = network_.total_weight(batch);
    for (std::size_t end = layout_.size; end > 0; end = pieces_.back().offset) {
      const std::size_t offset = network_.backward_to(end - std::min(end, piece_floats_));
      if (offset == 0) network_.download_row_gradients(lookups);
      pieces_.push_back({offset, device_->download(sums.subspan(offset, end - offset),
                                                   gradient.subspan(offset, end - offset))});
    }
  }

  std::size_t backward_to(std::size_t offset) override {
    while (!pieces_.empty()) {
      const Piece piece = pieces_.front();
      pieces_.pop_front();
      device_->await(piece.ticket);
      if (piece.offset <= offset) return piece.offset;
    }
    return 0;
  }

  SliceLoss finish() override { return {.loss = device_->loss(), .weight = weight_}; }

 private:
  /// A piece of the gradient that is being downloaded.
  struct Piece {
    std::size_t offset = 0;
    DownloadTicket ticket{};
  };

  // The last pass has ended, since its gradient has arrived, so nothing reads the old weights.
  void upload_weights_of(const GraphNode& node) {
    if (node.frozen || node.tensors.empty()) return;
    const Parameter& last = network_.graph().tensor(node, node.tensors.size() - 1);
    const std::size_t needed = last.offset + element_count(last.shape);
    if (needed <= uploaded_) return;
    const std::size_t count =
        std::min(std::max(needed - uploaded_, piece_floats_), layout_.size - uploaded_);
    device_->upload_ahead(source_.subspan(uploaded_, count),
                          weights_->values().subspan(uploaded_, count));
    uploaded_ += count;
  }

  std::unique_ptr<Device> device_;
  Network network_;
  const ParameterLayout& layout_;
  std::size_t piece_floats_;
  /// The device's copy of the weights, followed by the frozen tensors.
  std::unique_ptr<DeviceArray> weights_;
  std::unique_ptr<DeviceArray> gradient_;
  std::span<const float> held_;
  /// The weights of this pass, of which the device has been sent the first `uploaded_`.
  std::span<const float> source_;
  std::size_t uploaded_ = 0;
  double weight_ = 0;
  /// The pieces still to await, from the end of the gradient to its start.
  std::deque<Piece> pieces_;
};

}  // namespace

std::unique_ptr<Trainable> make_offloaded_model(const Job& job, std::span<const float> frozen,
                                                std::unique_ptr<Device> device,
                                                std::size_t piece_floats) {
  return std::make_unique<OffloadedModel>(job, frozen, std::move(device), piece_floats);
}

}  // namespace holdfast
