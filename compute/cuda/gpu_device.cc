#include "compute/cuda/gpu_device.h"

#include <algorithm>

#include "compute/cuda/gpu_bags.h"
#include "compute/cuda/gpu_context.h"
#include "compute/cuda/gpu_ops.h"
#include "compute/cuda/stager.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

using Scratch = GpuContext::Scratch;

template <class... Spans>
void expect_like(std::span<const float> values, Spans... others) {
  expect(((others.size() == values.size()) && ...), "the vectors are of one length");
}

class GpuDevice final : public Device {
 public:
  GpuDevice(std::shared_ptr<Accelerator> gpu, FactorType factors, Log log, std::size_t chunk_bytes)
      : context_(std::move(gpu), factors, std::move(log), chunk_bytes),
        stager_(context_.gpu()),
        bags_(context_),
        images_(make_gpu_image_ops(context_)),
        sequences_(make_gpu_sequence_ops(context_)),
        loss_(context_.gpu(), GpuPlace::device, sizeof(double)),
        loss_on_host_(context_.gpu(), GpuPlace::pinned, sizeof(double)),
        scored_(context_.gpu().make_event()) {}

  ImageOps& images() override { return *images_; }
  SequenceOps& sequences() override { return *sequences_; }

  bool is_host() const override { return false; }

  std::unique_ptr<DeviceArray> allocate(std::size_t count) override {
    return context_.allocate(count);
  }

  void upload(std::span<const float> from, std::span<float> to) override {
    context_.upload(from, to);
  }

  void upload_ahead(std::span<const float> from, std::span<float> to) override {
    context_.upload_ahead(from, to);
  }

  void stage(const std::vector<float>& values) override { stager_.stage(values); }
  void unstage(const std::vector<float>& values) override { stager_.unstage(values); }
  bool take_staged(const std::vector<float>& values, std::span<float> to) override {
    return stager_.take(values, {at(to), to.size()});
  }

  DownloadTicket download(std::span<const float> from, std::span<float> to) override {
    expect_like(from, to);
    return DownloadTicket{context_.downloads().order(at(from), std::as_writable_bytes(to))};
  }

  void await(DownloadTicket ticket) override {
    context_.downloads().wait_for(static_cast<std::uint64_t>(ticket));
  }

  void hold(std::span<const float> values) override { context_.hold(values); }

  void matmul(ConstMatrix left, ConstMatrix right, Transpose transpose, Matrix product) override {
    const std::size_t inner = inner_extent(left, right, transpose, product);
    if (inner == 0 || product.rows() == 0) return zero(product.values());
    Scratch scratch(context_);
    const void* first = context_.factors_at(left.values(), scratch).data;
    const void* second = context_.factors_at(right.values(), scratch).data;
    context_.matmul(first, second, transpose, {product.rows(), inner, product.columns()},
                    context_.at(product));
  }

  void activate(const ActivationOp& step) override {
    expect(same_shape(step.x, step.y), "an activation keeps its shape");
    context_.launch(step.y.values().size(),
                    ActivateKernel{step.function, biased(step.x, step.bias), context_.at(step.y)});
  }

  void activation_gradient(const ActivationOp& step, Matrix gradient,
                           std::span<float> bias_gradient) override {
    expect(same_shape(step.y, gradient) &&
               (bias_gradient.empty() || bias_gradient.size() == step.bias.size()),
           "a gradient has the shape of its subject");
    if (step.function != Nonlinearity::identity) {
      const BiasedRows known =
          slope_needs_argument(step.function) ? biased(step.x, step.bias) : biased(step.y, {});
      context_.launch(gradient.values().size(),
                      SlopeKernel{step.function, known, context_.at(gradient)});
    }
    if (!bias_gradient.empty()) context_.sum_columns(gradient, {.floats = at(bias_gradient)});
  }

  void softmax(ConstMatrix x, Matrix y) override {
    expect(same_shape(x, y), "a softmax keeps its shape");
    context_.launch(x.rows(),
                    SoftmaxKernel{context_.at(x), gpu_index(x.columns()), context_.at(y)});
  }

  void softmax_gradient(ConstMatrix y, Matrix gradient) override {
    expect(same_shape(y, gradient), "a gradient has the shape of its subject");
    context_.launch(y.rows(), SoftmaxGradientKernel{context_.at(y), gpu_index(y.columns()),
                                                    context_.at(gradient)});
  }

  void dropout(std::span<const float> x, double rate, RandomKey key, std::span<float> y) override {
    expect_like(x, y);
    expect(rate >= 0 && rate < 1, "dropout keeps something");
    context_.launch(x.size(), DropoutKernel{.x = at(x),
                                            .key = key.bits(0),
                                            .threshold = static_cast<std::uint32_t>(rate * 0x1p32),
                                            .factor = static_cast<float>(1 / (1 - rate)),
                                            .y = at(y)});
  }

  void score(const LossOp& scoring) override {
    const ConstMatrix output = scoring.output;
    const std::size_t size = output.values().size();
    const std::size_t groups = std::max<std::size_t>(scoring.weights.size(), 1);
    expect(same_shape(output, scoring.target) && output.rows() % groups == 0,
           "an output has the shape of its target, and whole rows for each weight");
    for (const std::span<float> gradient : {scoring.output_gradient, scoring.target_gradient}) {
      if (!gradient.empty()) expect_like(output.values(), gradient);
    }
    const bool is_by_rows = scoring.criterion == Criterion::softmax_cross_entropy;
    const std::size_t terms = is_by_rows ? output.rows() : size;
    Scratch scratch(context_);
    const ScoredValues values{.output = context_.at(output),
                              .target = context_.at(scoring.target),
                              .scale = static_cast<float>(scoring.scale),
                              .weights = scratch.upload(scoring.weights),
                              .group = gpu_index(size / groups),
                              .output_gradient = at(scoring.output_gradient),
                              .target_gradient = at(scoring.target_gradient),
                              .terms = scratch.take<float>(terms)};
    if (is_by_rows) {
      context_.launch(terms, SoftmaxLossKernel{values, gpu_index(output.columns())});
    } else {
      context_.launch(terms, ElementLossKernel{scoring.criterion, values, scoring.delta});
    }
    context_.sum_all({.values = values.terms}, terms, scoring.scale,
                     {.doubles = reinterpret_cast<double*>(loss_.data()), .adds = scoring.adds});
    Accelerator& gpu = context_.gpu();
    gpu.record(scored_, GpuQueue::compute);
    gpu.make_queue_wait(GpuQueue::download, scored_);
    gpu.copy(GpuQueue::download, loss_.data(), loss_on_host_.data(), sizeof(double));
    gpu.record(scored_, GpuQueue::download);
  }

  double loss() override {
    context_.gpu().wait(scored_);
    return *reinterpret_cast<const double*>(loss_on_host_.data());
  }

  void gather(ConstMatrix table, const Bags& bags, std::size_t first, Matrix y) override {
    bags_.gather(table, bags, first, y);
  }

  void scatter(ConstMatrix gradient, const Bags& bags, std::size_t first,
               Matrix table_gradient) override {
    bags_.scatter(gradient, bags, first, table_gradient);
  }

  void pair_dots(const Vectors& vectors, Matrix y) override {
    context_.launch(y.rows() * vectors.count() * vectors.count(),
                    PairDotsKernel{lists(vectors, y, pairs(vectors)), context_.at(y)});
  }

  void pair_dots_gradient(const Vectors& vectors, ConstMatrix gradient,
                          Matrix x_gradient) override {
    expect(same_shape(vectors.x, x_gradient), "a gradient has the shape of its subject");
    context_.launch(x_gradient.values().size(),
                    PairDotsGradientKernel{lists(vectors, gradient, pairs(vectors)),
                                           context_.at(gradient), context_.at(x_gradient)});
  }

  void pair_sum(const Vectors& vectors, Matrix y) override {
    context_.launch(y.rows(), PairSumKernel{lists(vectors, y, 1), context_.at(y)});
  }

  void pair_sum_gradient(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient) override {
    expect(same_shape(vectors.x, x_gradient), "a gradient has the shape of its subject");
    context_.launch(gradient.rows() * vectors.width,
                    PairSumGradientKernel{lists(vectors, gradient, 1), context_.at(gradient),
                                          context_.at(x_gradient)});
  }

  void zero(std::span<float> values) override {
    if (!values.empty()) context_.gpu().zero(GpuQueue::compute, at(values), values.size_bytes());
  }

  void copy(std::span<const float> from, std::span<float> to) override {
    expect_like(from, to);
    if (!to.empty()) context_.gpu().copy(GpuQueue::compute, at(from), at(to), to.size_bytes());
  }

  void insert_columns(ConstMatrix part, std::size_t first, Matrix whole) override {
    const GpuIndex columns = columns_within(part, first, whole);
    if (part.rows() == 0) return;
    context_.launch(part.values().size(),
                    CopyColumnsKernel{context_.at(part), columns, context_.at(whole) + first,
                                      gpu_index(whole.columns()), columns});
  }

  void extract_columns(ConstMatrix whole, std::size_t first, Matrix part) override {
    const GpuIndex columns = columns_within(part, first, whole);
    if (part.rows() == 0) return;
    context_.launch(part.values().size(),
                    CopyColumnsKernel{context_.at(whole) + first, gpu_index(whole.columns()),
                                      context_.at(part), columns, columns});
  }

  void add(std::span<const float> a, std::span<const float> b, std::span<float> sum) override {
    expect_like(sum, a, b);
    context_.launch(sum.size(), AddKernel{at(a), at(b), at(sum)});
  }

  void multiply_add(std::span<const float> a, std::span<const float> b, std::span<const float> c,
                    std::span<float> result) override {
    expect_like(result, a, b, c.empty() ? a : c);
    context_.launch(result.size(), MultiplyAddKernel{at(a), at(b), at(c), at(result)});
  }

 private:
  template <class Float>
  Float* at(std::span<Float> values) {
    return context_.at(values);
  }

  BiasedRows biased(ConstMatrix x, std::span<const float> bias) {
    expect(bias.empty() || bias.size() == x.columns(), "a bias is as long as a row");
    return {context_.at(x), at(bias), gpu_index(x.columns())};
  }

  static std::size_t pairs(const Vectors& vectors) {
    return vectors.count() * (vectors.count() - 1) / 2;
  }

  VectorLists lists(const Vectors& vectors, ConstMatrix results, std::size_t each) {
    expect(vectors.x.columns() % vectors.width == 0 && results.rows() == vectors.x.rows() &&
               results.columns() == each,
           "each example has whole vectors and its results");
    return {context_.at(vectors.x), gpu_index(vectors.count()), gpu_index(vectors.width)};
  }

  static GpuIndex columns_within(ConstMatrix part, std::size_t first, ConstMatrix whole) {
    expect(part.rows() == whole.rows() && first + part.columns() <= whole.columns(),
           "the columns lie within the matrix");
    return gpu_index(part.columns());
  }

  GpuContext context_;
  Stager stager_;
  GpuBags bags_;
  std::unique_ptr<ImageOps> images_;
  std::unique_ptr<SequenceOps> sequences_;
  GpuMemory loss_;
  GpuMemory loss_on_host_;
  GpuEvent scored_;
};

}  // namespace

std::unique_ptr<Device> make_gpu_device(std::shared_ptr<Accelerator> gpu, FactorType factors,
                                        Log log, std::size_t chunk_bytes) {
  return std::make_unique<GpuDevice>(std::move(gpu), factors, std::move(log), chunk_bytes);
}

}  // namespace holdfast
