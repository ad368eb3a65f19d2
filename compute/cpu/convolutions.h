#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "compute/factor_type.h"
#include "compute/image_ops.h"

namespace holdfast {

/// Convolutions through oneDNN, as ImageOps describes them. One thread at a time may use it.
class Convolutions {
 public:
  Convolutions(std::uint32_t threads, FactorType factors);
  Convolutions(const Convolutions&) = delete;
  Convolutions& operator=(const Convolutions&) = delete;
  Convolutions(Convolutions&&) = delete;
  Convolutions& operator=(Convolutions&&) = delete;
  ~Convolutions();

  void forward(const ConvolutionOp& step, std::span<const float> x, std::span<const float> kernel,
               std::span<const float> bias, std::span<float> y);
  void kernel_gradient(const ConvolutionOp& step, std::span<const float> x,
                       std::span<const float> gradient, std::span<float> kernel_gradient,
                       std::span<float> bias_gradient);
  void input_gradient(const ConvolutionOp& step, std::span<const float> kernel,
                      std::span<const float> gradient, std::span<float> x_gradient);

 private:
  enum class Result : std::uint8_t { output, kernel_gradient, input_gradient };

  /// All that decides which code runs.
  struct Problem {
    Result result = Result::output;
    ConvolutionOp step;
    std::size_t images = 0;
    bool has_bias = false;
    FactorType factors = FactorType::fp32;

    auto operator<=>(const Problem&) const = default;
  };
  /// The tensors of a convolution. Each may stand for its gradient, and the result is among them.
  struct Operands {
    std::span<const float> x;
    std::span<const float> kernel;
    std::span<const float> bias;
    std::span<const float> y;
  };
  struct SharedState;
  class Routine;

  void run(Result result, const ConvolutionOp& step, const Operands& operands);
  Routine& routine_for(const Problem& problem);

  int threads_;
  FactorType factors_;
  /// Made by the first convolution, since most models have none.
  std::unique_ptr<SharedState> shared_;
  std::map<Problem, std::unique_ptr<Routine>> routines_;
};

}  // namespace holdfast
