#include <algorithm>
#include <cmath>
#include <vector>

#include "compute/image_ops.h"
#include "core/job/model_schema.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

/// In training it uses the slice's own statistics, unless it is frozen or the slice is the small
/// remainder of an epoch, whose few values would be far from the data's.
class BatchNorm final : public Layer {
 public:
  BatchNorm(const LayerContext& context, const BatchNormSpec& spec)
      : spec_(spec),
        is_frozen_(context.node.frozen),
        fewest_rows_(spec.momentum_warmup && context.graph.slice_size >= kSliceForBatchNorm
                         ? kSliceForBatchNorm
                         : 0),
        input_needs_gradient_(context.input(0).trainable),
        gamma_(TensorPlace::of(context, 0)),
        beta_(TensorPlace::of(context, 1)),
        moving_mean_(TensorPlace::of(context, 2)),
        moving_variance_(TensorPlace::of(context, 3)),
        mean_(context.device.allocate(gamma_.count)),
        variance_(context.device.allocate(gamma_.count)),
        y_(context) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    const ConstMatrix x(inputs[0], y_.width());
    uses_slice_ = pass.noise && !is_frozen_ && x.rows() >= fewest_rows_;
    if (uses_slice_) pass.device.images().moments(x, mean_->values(), variance_->values());
    pass.device.images().standardize(standardizing(pass), x, y_.rows(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> inputs, std::span<float> output_gradient,
                std::span<float> gradient) override {
    ImageOps& images = pass.device.images();
    const StandardizeOp step = standardizing(pass);
    const Matrix rows(output_gradient, y_.width());
    if (is_frozen_) return images.standardize_gradient(step, rows);

    const ConstMatrix x(inputs[0], y_.width());
    images.standardize_tensor_gradients(step, x, rows, gamma_.in(gradient), beta_.in(gradient));
    if (input_needs_gradient_ && uses_slice_) {
      images.standardize_batch_gradient(step, x, gamma_.in(gradient), beta_.in(gradient), rows);
    } else if (input_needs_gradient_) {
      images.standardize_gradient(step, rows);
    }
    // Sequences with no steps have no statistics to move towards.
    const double pace = x.rows() == 0 ? 0 : (1 - spec_.momentum) * pass.weight;
    images.scaled_difference(moving_mean_.in(pass.weights), step.mean, pace,
                             moving_mean_.in(gradient));
    images.scaled_difference(moving_variance_.in(pass.weights), step.variance, pace,
                             moving_variance_.in(gradient));
  }

  bool passes_gradient_through() const override { return true; }

 private:
  StandardizeOp standardizing(const Pass& pass) const {
    return {.mean = uses_slice_ ? mean_->values() : moving_mean_.in(pass.weights),
            .variance = uses_slice_ ? variance_->values() : moving_variance_.in(pass.weights),
            .epsilon = spec_.epsilon,
            .gamma = gamma_.in(pass.weights),
            .beta = beta_.in(pass.weights)};
  }

  BatchNormSpec spec_;
  bool is_frozen_;
  std::size_t fewest_rows_;
  bool input_needs_gradient_;
  TensorPlace gamma_;
  TensorPlace beta_;
  TensorPlace moving_mean_;
  TensorPlace moving_variance_;
  /// Whether the last forward pass used the slice's statistics.
  bool uses_slice_ = false;
  /// The slice's statistics.
  std::unique_ptr<DeviceArray> mean_;
  std::unique_ptr<DeviceArray> variance_;
  ExampleArray y_;
};

class Rescale final : public Layer {
 public:
  Rescale(const LayerContext& context, const RescaleSpec& spec) : y_(context) {
    std::vector<double> factors;
    factors.reserve(spec.std.size());
    for (const double deviation : spec.std) factors.push_back(1 / deviation);
    step_ = {.mean = keep(context.device, spec.mean),
             .variance = keep(context.device, {1}),
             .gamma = keep(context.device, factors),
             .beta = keep(context.device, {0})};
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    pass.device.images().standardize(step_, {inputs[0], y_.width()}, y_.rows(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> /*inputs*/,
                std::span<float> output_gradient, std::span<float> /*gradient*/) override {
    pass.device.images().standardize_gradient(step_, {output_gradient, y_.width()});
  }

  bool passes_gradient_through() const override { return true; }

 private:
  /// Puts a value for each channel on the device. A single one stands for all.
  Values keep(Device& device, const std::vector<double>& given) {
    std::vector<float> values(y_.width());
    for (std::size_t channel = 0; channel < values.size(); ++channel) {
      values[channel] = static_cast<float>(given[channel % given.size()]);
    }
    const std::span<float> kept = constants_.emplace_back(device.allocate(values.size()))->values();
    device.upload(values, kept);
    return kept;
  }

  ExampleArray y_;
  std::vector<std::unique_ptr<DeviceArray>> constants_;
  StandardizeOp step_;
};

/// What multiplies the pace of 1 - momentum. With a warm-up, update t moves the statistics by
/// 9 / (10 + t) of the distance for as long as that is more, as TensorFlow's moving averages do.
/// They then stand for the last tenth of the job so far.
ScheduleSpec statistics_rate(const BatchNormSpec& spec, double least_momentum) {
  const double pace = 1 - std::max(spec.momentum, least_momentum);
  const double first_pace = std::min(0.9, 1 - least_momentum);
  if (!spec.momentum_warmup || pace <= 0 || pace >= first_pace) return {.initial = 1};
  return {.type = ScheduleSpec::Type::inverse_time,
          .initial = first_pace / pace,
          .decay_steps = static_cast<Step>(std::llround(9 / first_pace)),
          .alpha = pace / first_pace};
}

}  // namespace

void plan(const BatchNormSpec& spec, NodeBuilder& builder) {
  const Shape& shape = builder.input_or_sequence().shape;
  builder.set_shape(shape);
  builder.add_bias("gamma", {shape.back()}, Initializer::ones);
  builder.add_bias("beta", {shape.back()});
  const ScheduleSpec rate = statistics_rate(spec, builder.graph().least_momentum);
  builder.add_statistic("moving_mean", {shape.back()}, Initializer::zeros, rate);
  builder.add_statistic("moving_variance", {shape.back()}, Initializer::ones, rate);
}

std::unique_ptr<Layer> make_layer(const BatchNormSpec& spec, const LayerContext& context) {
  return std::make_unique<BatchNorm>(context, spec);
}

void plan(const RescaleSpec& spec, NodeBuilder& builder) {
  const GraphNode& input = builder.input_or_sequence();
  const auto require_fit = [&](std::string_view key, std::size_t count) {
    if (count == 1 || std::cmp_equal(count, input.shape.back())) return;
    builder.refuse("has a {} of shape [{}], and {} needs one number or {}", key, count,
                   with_shape(input), input.shape.back());
  };
  require_fit("mean", spec.mean.size());
  require_fit("std", spec.std.size());
  builder.set_shape(input.shape);
}

std::unique_ptr<Layer> make_layer(const RescaleSpec& spec, const LayerContext& context) {
  return std::make_unique<Rescale>(context, spec);
}

}  // namespace holdfast
