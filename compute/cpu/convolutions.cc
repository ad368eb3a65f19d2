#include "compute/cpu/convolutions.h"

#include <fmt/format.h>

#include <array>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "compute/cpu/bf16_factors.h"
#include "compute/cpu/openmp_threads.h"
#include "core/base/buffer.h"
#include "core/base/error.h"

// Images stay in their own layout, at which oneDNN is as fast as at any. It wants the kernel in
// blocks, though, so each call packs the kernel first, or unpacks its gradient afterwards.

namespace holdfast {
namespace {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;
using Order = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

/// Bounds the cache. A deep network has a hundred for each size of batch, and a job has a few
/// sizes.
constexpr std::size_t kMaxConvolutions = 1024;

template <class... Counts>
Dims dims(Counts... counts) {
  return {static_cast<dnnl::memory::dim>(counts)...};
}

Layout floats(const Dims& extents, Order order) {
  return {extents, dnnl::memory::data_type::f32, order};
}

Layout images_of(std::size_t count, const ImageShape& shape, Type type) {
  return {dims(count, shape.channels, shape.height, shape.width), type, Order::nhwc};
}

/// The types of a convolution's tensors. The result is always floats.
struct Types {
  Type x;
  Type kernel;
  Type y;
};

dnnl::primitive_attr with_own_scratchpad() {
  dnnl::primitive_attr attributes;
  // The library's own scratchpad would tie a primitive to the thread that made it.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

/// A convolution in oneDNN's terms.
class Description {
 public:
  Description(const ConvolutionOp& step, std::size_t images, bool has_bias, Types types,
              dnnl::engine engine)
      : engine_(std::move(engine)),
        x_(images_of(images, step.geometry.input, types.x)),
        y_(images_of(images, step.output(), types.y)),
        bias_(has_bias ? floats(dims(step.output().channels), Order::a) : Layout()) {
    const auto& [input, down, across] = step.geometry;
    const Dims kernel = step.is_depthwise
                            ? dims(input.channels, step.filters, 1, down.taps, across.taps)
                            : dims(step.filters, input.channels, down.taps, across.taps);
    kernel_ = floats(kernel, step.is_depthwise ? Order::hwigo : Order::hwio);
    any_kernel_ = Layout(kernel, types.kernel, Order::any);
    strides_ = dims(down.stride, across.stride);
    gaps_ = dims(down.dilation - 1, across.dilation - 1);
    before_ = dims(down.before, across.before);
    after_ = dims(down.after, across.after);
  }

  const Layout& x() const { return x_; }
  const Layout& y() const { return y_; }
  const Layout& bias() const { return bias_; }
  const Layout& kernel() const { return kernel_; }

  dnnl::convolution_forward::primitive_desc forward() const {
    constexpr auto kPurpose = dnnl::prop_kind::forward_training;
#if DNNL_VERSION_MAJOR >= 3
    return {engine_, kPurpose, kDirect, x_,      any_kernel_, bias_,
            y_,      strides_, gaps_,   before_, after_,      with_own_scratchpad()};
#else
    return {{kPurpose, kDirect, x_, any_kernel_, bias_, y_, strides_, gaps_, before_, after_},
            with_own_scratchpad(),
            engine_};
#endif
  }

  /// For both gradients, `ahead` is the same convolution with the types of its forward pass.
  dnnl::convolution_backward_weights::primitive_desc kernel_gradient(
      const Description& ahead) const {
#if DNNL_VERSION_MAJOR >= 3
    return {engine_,  kDirect, x_,      any_kernel_, bias_,           y_,
            strides_, gaps_,   before_, after_,      ahead.forward(), with_own_scratchpad()};
#else
    return {{kDirect, x_, any_kernel_, bias_, y_, strides_, gaps_, before_, after_},
            with_own_scratchpad(),
            engine_,
            ahead.forward()};
#endif
  }

  dnnl::convolution_backward_data::primitive_desc input_gradient(const Description& ahead) const {
#if DNNL_VERSION_MAJOR >= 3
    return {engine_,
            kDirect,
            x_,
            any_kernel_,
            y_,
            strides_,
            gaps_,
            before_,
            after_,
            ahead.forward(),
            with_own_scratchpad()};
#else
    return {{kDirect, x_, any_kernel_, y_, strides_, gaps_, before_, after_},
            with_own_scratchpad(),
            engine_,
            ahead.forward()};
#endif
  }

 private:
  static constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  dnnl::engine engine_;
  Layout x_;
  Layout y_;
  Layout bias_;
  Layout kernel_;
  Layout any_kernel_;
  Dims strides_;
  Dims gaps_;
  Dims before_;
  Dims after_;
};

/// Memory that grows to the largest need, and keeps nothing from one call to the next.
class ConvolutionScratch {
 public:
  const float* at_least(std::size_t bytes) {
    const std::size_t count = (bytes / sizeof(float)) + 1;
    if (!buffer_ || buffer_->values().size() < count) buffer_.emplace(count, Memory::heap);
    return buffer_->values().data();
  }

 private:
  std::optional<Buffer> buffer_;
};

/// A primitive with its list of arguments, which the C++ wrapper would allocate on every call.
class Call {
 public:
  struct Argument {
    int role = 0;
    Layout layout;
  };

  Call(const dnnl::primitive_desc_base& description, const std::vector<Argument>& arguments,
       const dnnl::engine& engine)
      : primitive_(description.get()), scratch_bytes_(description.scratchpad_desc().get_size()) {
    const auto add = [&](const Argument& argument) {
      memories_.emplace_back(argument.layout, engine, nullptr);
      list_.push_back({argument.role, memories_.back().get()});
    };
    for (const Argument& argument : arguments) add(argument);
    add({DNNL_ARG_SCRATCHPAD, description.scratchpad_desc()});
  }

  /// `places` are in the order of the arguments.
  void run(dnnl::stream& stream, ConvolutionScratch& scratch,
           std::initializer_list<const float*> places) {
    auto memory = memories_.begin();
    // NOLINTBEGIN(cppcoreguidelines-pro-type-const-cast): oneDNN writes only to the results.
    for (const float* place : places) (memory++)->set_data_handle(const_cast<float*>(place));
    memory->set_data_handle(const_cast<float*>(scratch.at_least(scratch_bytes_)));
    // NOLINTEND(cppcoreguidelines-pro-type-const-cast)
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream.get(),
                                                   static_cast<int>(list_.size()), list_.data()),
                            "a primitive failed");
    stream.wait();
  }

 private:
  dnnl::primitive primitive_;
  std::size_t scratch_bytes_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> list_;
};

Call reordering(const Layout& from, const Layout& to, const dnnl::engine& engine) {
  return {dnnl::reorder::primitive_desc(engine, from, engine, to, with_own_scratchpad()),
          {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}},
          engine};
}

}  // namespace

/// What all routines share.
struct Convolutions::SharedState {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  ConvolutionScratch scratchpad;
  ConvolutionScratch packed_kernel;
  Bf16Factor rounded_x;
  Bf16Factor rounded_y;
};

/// The code for one problem.
class Convolutions::Routine {
 public:
  Routine(const Problem& problem, const dnnl::engine& engine)
      : unpacks_(problem.result == Result::kernel_gradient),
        types_(types_of(problem.result, problem.factors)) {
    const Description it(problem.step, problem.images, problem.has_bias, types_, engine);
    const Description ahead(problem.step, problem.images, problem.has_bias,
                            types_of(Result::output, problem.factors), engine);
    const auto prepare = [&](const auto& description, const Layout& packed,
                             std::array<int, 4> roles) {
      convolution_ =
          Call(description,
               {{roles[0], it.x()}, {roles[1], packed}, {roles[2], it.bias()}, {roles[3], it.y()}},
               engine);
      reorder_ = unpacks_ ? reordering(packed, it.kernel(), engine)
                          : reordering(it.kernel(), packed, engine);
      packed_bytes_ = packed.get_size();
    };
    if (problem.result == Result::output) {
      const auto description = it.forward();
      prepare(description, description.weights_desc(),
              {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST});
    } else if (problem.result == Result::kernel_gradient) {
      const auto description = it.kernel_gradient(ahead);
      prepare(description, description.diff_weights_desc(),
              {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS, DNNL_ARG_DIFF_DST});
    } else {
      const auto description = it.input_gradient(ahead);
      prepare(description, description.weights_desc(),
              {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DIFF_DST});
    }
  }

  void run(SharedState& shop, const Operands& operands) {
    const float* packed = shop.packed_kernel.at_least(packed_bytes_);
    if (!unpacks_) reorder_->run(shop.stream, shop.scratchpad, {operands.kernel.data(), packed});
    const auto place_of = [](std::span<const float> images, Type type, Bf16Factor& rounded) {
      return type == Type::bf16 ? static_cast<const float*>(rounded.round(images)) : images.data();
    };
    convolution_->run(shop.stream, shop.scratchpad,
                      {place_of(operands.x, types_.x, shop.rounded_x), packed, operands.bias.data(),
                       place_of(operands.y, types_.y, shop.rounded_y)});
    if (unpacks_) reorder_->run(shop.stream, shop.scratchpad, {packed, operands.kernel.data()});
  }

 private:
  static Types types_of(Result result, FactorType factors) {
    const auto type_of = [&](Result tensor) {
      return tensor != result && factors == FactorType::bf16 ? Type::bf16 : Type::f32;
    };
    return {.x = type_of(Result::input_gradient),
            .kernel = type_of(Result::kernel_gradient),
            .y = type_of(Result::output)};
  }

  bool unpacks_;
  Types types_;
  std::optional<Call> convolution_;
  std::optional<Call> reorder_;
  std::size_t packed_bytes_ = 0;
};

Convolutions::Convolutions(std::uint32_t threads, FactorType factors)
    : threads_(static_cast<int>(threads)), factors_(factors) {}

Convolutions::~Convolutions() = default;

void Convolutions::forward(const ConvolutionOp& step, std::span<const float> x,
                           std::span<const float> kernel, std::span<const float> bias,
                           std::span<float> y) {
  run(Result::output, step, {x, kernel, bias, y});
}

void Convolutions::kernel_gradient(const ConvolutionOp& step, std::span<const float> x,
                                   std::span<const float> gradient,
                                   std::span<float> kernel_gradient,
                                   std::span<float> bias_gradient) {
  run(Result::kernel_gradient, step, {x, kernel_gradient, bias_gradient, gradient});
}

void Convolutions::input_gradient(const ConvolutionOp& step, std::span<const float> kernel,
                                  std::span<const float> gradient, std::span<float> x_gradient) {
  run(Result::input_gradient, step, {x_gradient, kernel, {}, gradient});
}

void Convolutions::run(Result result, const ConvolutionOp& step, const Operands& operands) {
  const ImageShape& input = step.geometry.input;
  const ImageShape output = step.output();
  const std::size_t images = operands.x.size() / input.size();
  expect(images > 0 && operands.x.size() == images * input.size() &&
             operands.y.size() == images * output.size() &&
             operands.kernel.size() == step.kernel_size() &&
             (operands.bias.empty() || operands.bias.size() == output.channels),
         "a convolution's tensors fit each other");
  const OpenMpThreads threads(threads_);
  try {
    if (!shared_) shared_ = std::make_unique<SharedState>();
    // A depthwise convolution has too little arithmetic to pay for the rounding.
    const FactorType factors = step.is_depthwise ? FactorType::fp32 : factors_;
    routine_for({result, step, images, !operands.bias.empty(), factors}).run(*shared_, operands);
  } catch (const dnnl::error& error) {
    throw Error(fmt::format("oneDNN cannot convolve [{}, {}, {}, {}] into [{}, {}, {}, {}]: {}{}",
                            images, input.height, input.width, input.channels, images,
                            output.height, output.width, output.channels, error.what(),
                            error.status == dnnl_out_of_memory ? " (out of memory)" : ""));
  }
}

Convolutions::Routine& Convolutions::routine_for(const Problem& problem) {
  if (const auto found = routines_.find(problem); found != routines_.end()) return *found->second;
  if (routines_.size() == kMaxConvolutions) routines_.clear();
  auto routine = std::make_unique<Routine>(problem, shared_->engine);
  return *routines_.emplace(problem, std::move(routine)).first->second;
}

}  // namespace holdfast
