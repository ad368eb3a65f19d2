#include "compute/cpu/cpu_device.h"

#include <algorithm>
#include <cmath>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "compute/cpu/bf16_matmul.h"
#include "compute/cpu/image_ops.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/matmul.h"
#include "compute/cpu/sequence_ops.h"
#include "core/base/buffer.h"
#include "core/base/copy.h"
#include "core/math/vector.h"

namespace holdfast {
namespace {

class HostArray final : public DeviceArray {
 public:
  explicit HostArray(std::size_t count) : buffer_(count, Memory::heap) {}
  std::span<float> values() override { return buffer_.values(); }

 private:
  Buffer buffer_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(std::uint32_t threads, FactorType factors)
      : matmul_(threads),
        images_(make_cpu_image_ops(threads, factors)),
        sequences_(make_cpu_sequence_ops()) {
    if (factors == FactorType::bf16) bf16_matmul_.emplace(threads);
  }

  ImageOps& images() override { return *images_; }
  SequenceOps& sequences() override { return *sequences_; }

  bool is_host() const override { return true; }

  std::unique_ptr<DeviceArray> allocate(std::size_t count) override {
    return std::make_unique<HostArray>(count);
  }

  void upload(std::span<const float> from, std::span<float> to) override { copy(from, to); }

  void upload_ahead(std::span<const float> from, std::span<float> to) override { copy(from, to); }

  DownloadTicket download(std::span<const float> from, std::span<float> to) override {
    copy(from, to);
    return {};
  }

  void await(DownloadTicket /*ticket*/) override {}

  void matmul(ConstMatrix left, ConstMatrix right, Transpose transpose, Matrix product) override {
    if (bf16_matmul_) return bf16_matmul_->multiply(left, right, transpose, product);
    matmul_.multiply(left, right, transpose, product);
  }

  void hold(std::span<const float> values) override { matmul_.hold(values); }

  void dense(const DenseOp& step) override {
    const Nonlinearity function = step.activation.function;
    const bool is_fused = !bf16_matmul_ &&
                          step.product.values().data() == step.activation.y.values().data() &&
                          (function == Nonlinearity::identity || function == Nonlinearity::relu);
    if (!is_fused) return Device::dense(step);
    matmul_.multiply(step.x, step.kernel, Transpose::neither, step.product,
                     {.bias = step.activation.bias,
                      .rectifies = function == Nonlinearity::relu,
                      .dropout = step.dropout});
  }

  void activate(const ActivationOp& step) override { holdfast::activate(step); }

  void activation_gradient(const ActivationOp& step, Matrix gradient,
                           std::span<float> bias_gradient) override {
    holdfast::activation_gradient(step, gradient, bias_gradient);
  }

  void softmax(ConstMatrix x, Matrix y) override { holdfast::softmax(x, y); }

  void softmax_gradient(ConstMatrix y, Matrix gradient) override {
    holdfast::softmax_gradient(y, gradient);
  }

  void dropout(std::span<const float> x, double rate, RandomKey key, std::span<float> y) override {
    holdfast::dropout(x, rate, key, y);
  }

  void score(const LossOp& scoring) override {
    loss_ = (scoring.adds ? loss_ : 0) + holdfast::score(scoring);
  }

  double loss() override { return loss_; }

  void gather(ConstMatrix table, const Bags& bags, std::size_t first, Matrix y) override {
    holdfast::gather(table, bags, first, y);
  }

  void scatter(ConstMatrix gradient, const Bags& bags, std::size_t first,
               Matrix table_gradient) override {
    holdfast::scatter(gradient, bags, first, table_gradient);
  }

  void pair_dots(const Vectors& vectors, Matrix y) override { holdfast::pair_dots(vectors, y); }

  void pair_dots_gradient(const Vectors& vectors, ConstMatrix gradient,
                          Matrix x_gradient) override {
    holdfast::pair_dots_gradient(vectors, gradient, x_gradient);
  }

  void pair_sum(const Vectors& vectors, Matrix y) override { holdfast::pair_sum(vectors, y); }

  void pair_sum_gradient(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient) override {
    holdfast::pair_sum_gradient(vectors, gradient, x_gradient);
  }

  void zero(std::span<float> values) override { std::ranges::fill(values, 0.0F); }

  void copy(std::span<const float> from, std::span<float> to) override {
    expect(from.size() == to.size(), "a copy is as long as its original");
    copy_floats(from, to);
  }

  void insert_columns(ConstMatrix part, std::size_t first, Matrix whole) override {
    expect_within(part, first, whole);
    for (std::size_t row = 0; row < part.rows(); ++row) {
      copy(part.row(row), whole.row(row).subspan(first, part.columns()));
    }
  }

  void extract_columns(ConstMatrix whole, std::size_t first, Matrix part) override {
    expect_within(part, first, whole);
    for (std::size_t row = 0; row < part.rows(); ++row) {
      copy(whole.row(row).subspan(first, part.columns()), part.row(row));
    }
  }

  void add(std::span<const float> a, std::span<const float> b, std::span<float> sum) override {
    holdfast::add(a, b, sum);
  }

  void multiply_add(std::span<const float> a, std::span<const float> b, std::span<const float> c,
                    std::span<float> result) override {
    holdfast::multiply_add(a, b, c, result);
  }

 private:
  static void expect_within(ConstMatrix part, std::size_t first, ConstMatrix whole) {
    expect(part.rows() == whole.rows() && first + part.columns() <= whole.columns(),
           "the columns lie within the matrix");
  }

  Matmul matmul_;
  std::optional<Bf16Matmul> bf16_matmul_;
  std::unique_ptr<ImageOps> images_;
  std::unique_ptr<SequenceOps> sequences_;
  double loss_ = 0;
};

/// The best instruction set that oneDNN uses for floats here: "avx2".
std::string onednn_instruction_set() {
  // Each set's value has the bits of those that it extends. What came after AVX-512 is for other
  // types than float.
  const auto has = [](dnnl::cpu_isa wanted) {
    const auto bits = static_cast<unsigned>(wanted);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
  };
  if (has(dnnl::cpu_isa::avx512_core)) return "avx512_core";
  if (has(dnnl::cpu_isa::avx2)) return "avx2";
  if (has(dnnl::cpu_isa::avx)) return "avx";
  if (has(dnnl::cpu_isa::sse41)) return "sse41";
  return "generic";
}

}  // namespace

std::unique_ptr<Device> make_cpu_device(std::uint32_t threads, FactorType factors) {
  return std::make_unique<CpuDevice>(threads, factors);
}

std::string cpu_kind() { return onednn_instruction_set() + "/" + vector_instruction_set(); }

}  // namespace holdfast
