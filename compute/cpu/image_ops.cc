#include "compute/cpu/image_ops.h"

#include <algorithm>

#include "compute/cpu/anchor_loss.h"
#include "compute/cpu/convolutions.h"
#include "compute/cpu/kernels.h"

namespace holdfast {
namespace {

class CpuImageOps final : public ImageOps {
 public:
  CpuImageOps(std::uint32_t threads, FactorType factors) : convolutions_(threads, factors) {}

  void convolve(const ConvolutionOp& step, std::span<const float> x, std::span<const float> kernel,
                std::span<const float> bias, std::span<float> y) override {
    convolutions_.forward(step, x, kernel, bias, y);
  }

  void convolve_kernel_gradient(const ConvolutionOp& step, std::span<const float> x,
                                std::span<const float> gradient, std::span<float> kernel_gradient,
                                std::span<float> bias_gradient) override {
    convolutions_.kernel_gradient(step, x, gradient, kernel_gradient, bias_gradient);
  }

  void convolve_input_gradient(const ConvolutionOp& step, std::span<const float> kernel,
                               std::span<const float> gradient,
                               std::span<float> x_gradient) override {
    convolutions_.input_gradient(step, kernel, gradient, x_gradient);
  }

  void pool(const PoolOp& step, std::span<const float> x, std::span<float> y) override {
    holdfast::pool(step, x, y);
  }

  void pool_gradient(const PoolOp& step, std::span<const float> x, std::span<const float> y,
                     std::span<const float> gradient, std::span<float> x_gradient) override {
    holdfast::pool_gradient(step, x, y, gradient, x_gradient);
  }

  void moments(ConstMatrix x, std::span<float> mean, std::span<float> variance) override {
    holdfast::moments(x, mean, variance);
  }

  void standardize(const StandardizeOp& step, ConstMatrix x, Matrix y) override {
    holdfast::standardize(step, x, y);
  }

  void standardize_gradient(const StandardizeOp& step, Matrix gradient) override {
    holdfast::standardize_gradient(step, gradient);
  }

  void standardize_tensor_gradients(const StandardizeOp& step, ConstMatrix x, ConstMatrix gradient,
                                    std::span<float> gamma_gradient,
                                    std::span<float> beta_gradient) override {
    holdfast::standardize_tensor_gradients(step, x, gradient, gamma_gradient, beta_gradient);
  }

  void standardize_batch_gradient(const StandardizeOp& step, ConstMatrix x,
                                  std::span<const float> gamma_gradient,
                                  std::span<const float> beta_gradient, Matrix gradient) override {
    holdfast::standardize_batch_gradient(step, x, gamma_gradient, beta_gradient, gradient);
  }

  void scaled_difference(std::span<const float> a, std::span<const float> b, double factor,
                         std::span<float> result) override {
    expect(a.size() == b.size() && a.size() == result.size(), "the vectors are of one length");
    std::ranges::transform(a, b, result.begin(), [&](double one, double other) {
      return static_cast<float>(factor * (one - other));
    });
  }

  void distort(const ImageShape& shape, std::span<const Distortion> distortions,
               std::span<const float> x, std::span<float> y) override {
    holdfast::distort(shape, distortions, x, y);
  }

  void score_anchors(const AnchorLossOp& step, std::span<float> losses,
                     std::span<float> gradient) override {
    anchor_loss_.score(step, losses, gradient);
  }

  void scale_rows(ConstMatrix x, std::span<const float> factors, Matrix y) override {
    expect(same_shape(x, y) && factors.size() == x.rows(), "each row has a factor");
    for (std::size_t row = 0; row < x.rows(); ++row) {
      std::ranges::transform(x.row(row), y.row(row).begin(),
                             [factor = factors[row]](float value) { return factor * value; });
    }
  }

 private:
  Convolutions convolutions_;
  AnchorLoss anchor_loss_;
};

}  // namespace

std::unique_ptr<ImageOps> make_cpu_image_ops(std::uint32_t threads, FactorType factors) {
  return std::make_unique<CpuImageOps>(threads, factors);
}

}  // namespace holdfast
