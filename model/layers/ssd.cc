#include <algorithm>
#include <vector>

#include "model/detection/anchors.h"
#include "model/detection/view.h"
#include "model/layers/images.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

/// An anchor's offsets, and its logits for the background and the classes.
std::size_t row_width(const SsdSpec& spec) { return Offsets().size() + 1 + spec.classes; }

/// Gives the rows of all anchors at each place of one feature map.
ConvolutionOp head_of(const SsdSpec& spec, std::size_t number, const Shape& map) {
  const Sliding sliding{.size = {spec.kernel_size, spec.kernel_size},
                        .padding = {.type = Padding::Type::same}};
  return {.geometry = window_geometry(map, sliding),
          .filters = spec.sizes[number].size() * spec.aspect_ratios.size() * row_width(spec)};
}

/// A convolution of each input, and their results end to end.
class Ssd final : public Layer {
 public:
  Ssd(const LayerContext& context, const SsdSpec& spec) : y_(context) {
    std::size_t first = 0;
    for (std::size_t input = 0; input < context.node.inputs.size(); ++input) {
      const ConvolutionOp step = head_of(spec, input, context.input(input).shape);
      heads_.push_back({.step = step,
                        .kernel = TensorPlace::of(context, 2 * input),
                        .bias = TensorPlace::of(context, (2 * input) + 1),
                        .first = first,
                        .part = ExampleArray(context, shape_of(step.output()))});
      first += step.output().size();
    }
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    for (std::size_t input = 0; input < heads_.size(); ++input) {
      const Head& head = heads_[input];
      pass.device.images().convolve(head.step, inputs[input], head.kernel.in(pass.weights),
                                    head.bias.in(pass.weights), head.part.values(pass));
      pass.device.insert_columns(head.part.examples(pass), head.first, y_.examples(pass));
    }
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> inputs, std::span<float> output_gradient,
                std::span<float> gradient) override {
    const Matrix whole(output_gradient, y_.examples(pass).columns());
    for (std::size_t input = 0; input < heads_.size(); ++input) {
      const Head& head = heads_[input];
      pass.device.extract_columns(whole, head.first, head.part.examples(pass));
      if (gradient.empty()) continue;
      pass.device.images().convolve_kernel_gradient(
          head.step, inputs[input], head.part.values(pass), head.kernel.in(gradient),
          head.bias.in(gradient));
    }
  }

  void input_gradient(const Pass& pass, std::size_t input, Values /*output_gradient*/,
                      std::span<float> result) override {
    const Head& head = heads_[input];
    pass.device.images().convolve_input_gradient(head.step, head.kernel.in(pass.weights),
                                                 head.part.values(pass), result);
  }

 private:
  struct Head {
    ConvolutionOp step;
    TensorPlace kernel;
    TensorPlace bias;
    /// Where its part of an example's result begins.
    std::size_t first = 0;
    /// Its part of the result, and in the backward pass that part's gradient.
    ExampleArray part;
  };

  std::vector<Head> heads_;
  ExampleArray y_;
};

class SsdLoss final : public Layer {
 public:
  SsdLoss(const LayerContext& context, const SsdLossSpec& spec)
      : spec_(spec),
        view_(context.graph, context.input(0)),
        anchors_(view_.anchors()),
        column_(std::get<FeatureInput>(context.input(1).kind).column),
        losses_(context),
        gradients_(context, context.input(0).shape) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    match(pass);
    pass.device.images().score_anchors({.predictions = {inputs[0], gradients_.width()},
                                        .targets = targets_,
                                        .anchors = anchors_.size(),
                                        .negatives_per_positive = spec_.negatives_per_positive,
                                        .box_weight = spec_.box_weight},
                                       losses_.values(pass),
                                       pass.noise ? gradients_.values(pass) : std::span<float>());
    return losses_.values(pass);
  }

  void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                      std::span<float> result) override {
    const ConstMatrix each = gradients_.examples(pass);
    pass.device.images().scale_rows(each, output_gradient, {result, each.columns()});
  }

 private:
  void match(const Pass& pass) {
    const Column& column = pass.batch.columns.at(column_);
    targets_.resize(pass.batch.size * anchors_.size());
    std::span<const LabelledBox> rest = column.boxes;
    for (std::size_t example = 0; example < pass.batch.size; ++example) {
      const std::span<const LabelledBox> own = rest.first(column.lengths.at(example));
      rest = rest.subspan(own.size());
      boxes_.assign(own.begin(), own.end());
      view_.show(pass.batch, example, pass.noise, boxes_);
      match_anchors(anchors_, boxes_, spec_.match_overlap,
                    std::span(targets_).subspan(example * anchors_.size(), anchors_.size()));
    }
  }

  SsdLossSpec spec_;
  DetectorView view_;
  std::vector<Box> anchors_;
  std::size_t column_;
  /// In the host's memory, like the batch.
  std::vector<LabelledBox> boxes_;
  std::vector<AnchorTarget> targets_;
  ExampleArray losses_;
  /// The gradient of each example's own loss.
  ExampleArray gradients_;
};

}  // namespace

void plan(const SsdSpec& spec, NodeBuilder& builder) {
  std::vector<ConvolutionOp> heads;
  std::size_t values = 0;
  for (std::size_t input = 0; input < builder.input_count(); ++input) {
    heads.push_back(head_of(spec, input, image_input(builder, input).shape));
    values += heads.back().output().size();
  }
  [[maybe_unused]] const DetectorView checked(builder.graph(), builder.node());
  builder.set_shape({static_cast<std::int64_t>(values / row_width(spec)),
                     static_cast<std::int64_t>(row_width(spec))});
  for (std::size_t input = 0; input < heads.size(); ++input) {
    const auto filters = static_cast<std::int64_t>(heads[input].filters);
    builder.add_kernel(
        fmt::format("{}.kernel", input),
        {spec.kernel_size, spec.kernel_size, builder.input(input).shape.back(), filters},
        Initializer::glorot_uniform);
    builder.add_bias(fmt::format("{}.bias", input), {filters});
  }
}

std::unique_ptr<Layer> make_layer(const SsdSpec& spec, const LayerContext& context) {
  return std::make_unique<Ssd>(context, spec);
}

std::unique_ptr<Layer> make_layer(const SsdLossSpec& spec, const LayerContext& context) {
  return std::make_unique<SsdLoss>(context, spec);
}

}  // namespace holdfast
