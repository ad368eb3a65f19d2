#include <optional>
#include <vector>

#include "core/base/text.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

/// Few enough that their pairs can be counted in 64 bits.
constexpr std::int64_t kMaxVectors = 1LL << 31U;

/// A function of the pairs of vectors in all its inputs.
class Pairwise final : public Layer {
 public:
  using Forward = void (Device::*)(const Vectors&, Matrix);
  using Backward = void (Device::*)(const Vectors&, ConstMatrix, Matrix);

  Pairwise(const LayerContext& context, Forward forward_op, Backward backward_op)
      : forward_(forward_op), backward_(backward_op), width_(context.input_width(0)), y_(context) {
    for (std::size_t number = 0; number < context.node.inputs.size(); ++number) {
      starts_.push_back(starts_.back() + element_count(context.input(number).shape));
    }
    if (context.node.inputs.size() > 1) {
      const Shape all{static_cast<std::int64_t>(starts_.back())};
      stack_.emplace(ExampleArray(context, all), ExampleArray(context, all));
    }
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    x_ = inputs[0];
    if (stack_) {
      for (std::size_t input = 0; input < inputs.size(); ++input) {
        pass.device.insert_columns({inputs[input], size_of(input)}, starts_[input],
                                   stack_->x.rows(pass));
      }
      x_ = stack_->x.values(pass);
    }
    (pass.device.*forward_)(vectors(), y_.rows(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> /*inputs*/,
                std::span<float> output_gradient, std::span<float> /*gradient*/) override {
    if (stack_) write_gradient(pass, output_gradient, stack_->gradient.values(pass));
  }

  void input_gradient(const Pass& pass, std::size_t input, Values output_gradient,
                      std::span<float> result) override {
    if (stack_) {
      pass.device.extract_columns(stack_->gradient.rows(pass), starts_[input],
                                  {result, size_of(input)});
    } else {
      write_gradient(pass, output_gradient, result);
    }
  }

 private:
  /// Several inputs, side by side.
  struct Stack {
    ExampleArray x;
    ExampleArray gradient;
  };

  std::size_t size_of(std::size_t input) const { return starts_[input + 1] - starts_[input]; }
  Vectors vectors() const { return {.x = {x_, starts_.back()}, .width = width_}; }
  void write_gradient(const Pass& pass, Values output_gradient, std::span<float> result) const {
    (pass.device.*backward_)(vectors(), {output_gradient, y_.width()}, {result, starts_.back()});
  }

  Forward forward_;
  Backward backward_;
  std::size_t width_;
  /// Where each input begins among an example's vectors, and where the last ends.
  std::vector<std::size_t> starts_{0};
  std::optional<Stack> stack_;
  Values x_;
  ExampleArray y_;
};

/// Each level is y = x0 · z + x, where z = x·kernel + bias, or (x·down)·up + bias.
class Cross final : public Layer {
 public:
  Cross(const LayerContext& context, const CrossSpec& spec)
      : x0_gradient_(context), share_(context) {
    std::size_t tensor = 0;
    const auto next = [&] { return TensorPlace::of(context, tensor++); };
    for (std::uint32_t depth = 0; depth < spec.depth; ++depth) {
      Level level{.z = ExampleArray(context), .y = ExampleArray(context)};
      if (spec.rank) {
        level.down = next();
        level.narrow.emplace(context, Shape{*spec.rank});
      }
      level.kernel = next();
      level.bias = next();
      levels_.push_back(std::move(level));
    }
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    Values x = inputs[0];
    for (const Level& level : levels_) {
      ConstMatrix factor(x, width());
      if (level.narrow) {
        project(pass, factor, level.down, level.narrow->rows(pass));
        factor = level.narrow->rows(pass);
      }
      project(pass, factor, level.kernel, level.z.rows(pass));
      pass.device.activate(biasing(pass, level));
      pass.device.multiply_add(inputs[0], level.z.values(pass), x, level.y.values(pass));
      x = level.y.values(pass);
    }
    return x;
  }

  // `output_gradient` becomes that of each level's x in turn, and at last that of the input.
  void backward(const Pass& pass, std::span<const Values> inputs, std::span<float> output_gradient,
                std::span<float> gradient) override {
    Values through_x0;
    for (std::size_t depth = levels_.size(); depth-- > 0;) {
      const Level& level = levels_[depth];
      const ConstMatrix x(depth > 0 ? levels_[depth - 1].y.values(pass) : inputs[0], width());
      const Matrix z = level.z.rows(pass);
      pass.device.multiply_add(output_gradient, z.values(), through_x0, x0_gradient_.values(pass));
      through_x0 = x0_gradient_.values(pass);

      // From here on, z and the narrow product make way for their own gradients.
      pass.device.multiply_add(output_gradient, inputs[0], {}, z.values());
      pass.device.activation_gradient(biasing(pass, level), z, level.bias.in(gradient));
      if (level.narrow) {
        const Matrix narrow = level.narrow->rows(pass);
        project_backward(pass, narrow, level.kernel, z, gradient, narrow);
        project_backward(pass, x, level.down, narrow, gradient, share_.rows(pass));
      } else {
        project_backward(pass, x, level.kernel, z, gradient, share_.rows(pass));
      }
      pass.device.add(output_gradient, share_.values(pass), output_gradient);
    }
    pass.device.add(output_gradient, through_x0, output_gradient);
  }

  bool passes_gradient_through() const override { return true; }

 private:
  struct Level {
    TensorPlace down;
    TensorPlace kernel;
    TensorPlace bias;
    /// x·down.
    std::optional<ExampleArray> narrow;
    ExampleArray z;
    ExampleArray y;
  };

  static void project(const Pass& pass, ConstMatrix x, TensorPlace kernel, Matrix y) {
    pass.device.matmul(x, {kernel.in(pass.weights), y.columns()}, Transpose::neither, y);
  }

  /// `x_gradient` may be `x`.
  static void project_backward(const Pass& pass, ConstMatrix x, TensorPlace kernel,
                               ConstMatrix y_gradient, std::span<float> gradient,
                               Matrix x_gradient) {
    const std::size_t units = y_gradient.columns();
    pass.device.matmul(x, y_gradient, Transpose::left, {kernel.in(gradient), units});
    pass.device.matmul(y_gradient, {kernel.in(pass.weights), units}, Transpose::right, x_gradient);
  }

  static ActivationOp biasing(const Pass& pass, const Level& level) {
    return {.x = level.z.rows(pass), .bias = level.bias.in(pass.weights), .y = level.z.rows(pass)};
  }

  std::size_t width() const { return share_.width(); }

  std::vector<Level> levels_;
  ExampleArray x0_gradient_;
  ExampleArray share_;
};

/// The vectors in all the inputs of a Pairwise layer.
std::int64_t count_vectors(const NodeBuilder& builder) {
  const GraphNode& first = builder.input();
  std::int64_t count = 0;
  for (std::size_t number = 0; number < builder.input_count(); ++number) {
    const GraphNode& input = builder.input(number);
    if (input.shape.size() > 2) {
      builder.refuse("takes shapes [fields, dim] and [dim], not {}", with_shape(input));
    }
    if (input.shape.back() != first.shape.back()) {
      builder.refuse("cannot pair {} with {}: their last axes must be equal", with_shape(first),
                     with_shape(input));
    }
    count += input.shape.size() == 2 ? input.shape.front() : 1;
  }
  if (count < 2) {
    builder.refuse("needs two or more vectors to pair, and {} is only one", with_shape(first));
  }
  if (count > kMaxVectors) {
    builder.refuse("is too large: it can pair at most {} vectors", with_commas(kMaxVectors));
  }
  return count;
}

}  // namespace

void plan(const FmSpec& /*spec*/, NodeBuilder& builder) {
  count_vectors(builder);
  builder.set_shape({1});
}

std::unique_ptr<Layer> make_layer(const FmSpec& /*spec*/, const LayerContext& context) {
  return std::make_unique<Pairwise>(context, &Device::pair_sum, &Device::pair_sum_gradient);
}

void plan(const DotInteractionSpec& /*spec*/, NodeBuilder& builder) {
  const std::int64_t count = count_vectors(builder);
  builder.set_shape({count * (count - 1) / 2});
}

std::unique_ptr<Layer> make_layer(const DotInteractionSpec& /*spec*/, const LayerContext& context) {
  return std::make_unique<Pairwise>(context, &Device::pair_dots, &Device::pair_dots_gradient);
}

void plan(const CrossSpec& spec, NodeBuilder& builder) {
  const GraphNode& input = builder.input();
  if (input.shape.size() != 1) {
    builder.refuse("takes one vector, not {}; put a flatten layer before it", with_shape(input));
  }
  builder.set_shape(input.shape);
  const std::int64_t width = input.shape.back();
  for (std::uint32_t level = 1; level <= spec.depth; ++level) {
    const auto add_kernel = [&](std::string_view name, Shape shape) {
      builder.add_kernel(fmt::format("{}_{}", name, level), std::move(shape),
                         Initializer::glorot_uniform);
    };
    if (spec.rank) {
      add_kernel("down", {width, *spec.rank});
      add_kernel("up", {*spec.rank, width});
    } else {
      add_kernel("kernel", {width, width});
    }
    builder.add_bias(fmt::format("bias_{}", level), {width});
  }
}

std::unique_ptr<Layer> make_layer(const CrossSpec& spec, const LayerContext& context) {
  return std::make_unique<Cross>(context, spec);
}

}  // namespace holdfast
