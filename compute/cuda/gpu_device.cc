#include "compute/cuda/gpu_device.h"

#include <algorithm>

#include "compute/cuda/gpu_bags.h"
#include "compute/cuda/gpu_image_ops.h"
#include "compute/cuda/gpu_sequence_ops.h"
#include "compute/cuda/stager.h"
#include "compute/cuda/workbench.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

using Scratch = Workbench::Scratch;

template <class... Spans>
void expect_like(std::span<const float> values, Spans... others) {
  expect(((others.size() == values.size()) && ...), "the vectors are of one length");
}

class GpuDevice final : public Device {
 public:
  GpuDevice(std::shared_ptr<Accelerator> gpu, FactorType factors, Log log, std::size_t chunk_bytes)
      : bench_(std::move(gpu), factors, std::move(log), chunk_bytes),
        stager_(bench_.gpu()),
        bags_(bench_),
        images_(make_gpu_image_ops(bench_)),
        sequences_(make_gpu_sequence_ops(bench_)),
        loss_(bench_.gpu(), GpuPlace::device, sizeof(double)),
        loss_on_host_(bench_.gpu(), GpuPlace::pinned, sizeof(double)),
        scored_(bench_.gpu().make_event()) {}

  ImageOps& images() override { return *images_; }
  SequenceOps& sequences() override { return *sequences_; }

  bool is_host() const override { return false; }

  std::unique_ptr<DeviceArray> allocate(std::size_t count) override {
    return bench_.allocate(count);
  }

  void upload(std::span<const float> from, std::span<float> to) override {
    bench_.upload(from, to);
  }

  void upload_ahead(std::span<const float> from, std::span<float> to) override {
    bench_.upload_ahead(from, to);
  }

  void stage(const std::vector<float>& values) override { stager_.stage(values); }
  void unstage(const std::vector<float>& values) override { stager_.unstage(values); }
  bool take_staged(const std::vector<float>& values, std::span<float> to) override {
    return stager_.take(values, {at(to), to.size()});
  }

  DownloadTicket download(std::span<const float> from, std::span<float> to) override {
    expect_like(from, to);
    return DownloadTicket{bench_.downloads().order(at(from), std::as_writable_bytes(to))};
  }

  void await(DownloadTicket ticket) override {
    bench_.downloads().wait_for(static_cast<std::uint64_t>(ticket));
  }

  void hold(std::span<const float> values) override { bench_.hold(values); }

  void multiply(ConstMatrix left, ConstMatrix right, Transpose transpose, Matrix product) override {
    const std::size_t inner = inner_extent(left, right, transpose, product);
    if (inner == 0 || product.rows() == 0) return zero(product.values());
    Scratch scratch(bench_);
    const void* first = bench_.factors_at(left.values(), scratch).data;
    const void* second = bench_.factors_at(right.values(), scratch).data;
    bench_.multiply(first, second, transpose, {product.rows(), inner, product.columns()},
                    bench_.at(product));
  }

  void activate(const Activating& step) override {
    expect(same_shape(step.x, step.y), "an activation keeps its shape");
    bench_.launch(step.y.values().size(),
                  ActivateKernel{step.function, biased(step.x, step.bias), bench_.at(step.y)});
  }

  void activation_gradient(const Activating& step, Matrix gradient,
                           std::span<float> bias_gradient) override {
    expect(same_shape(step.y, gradient) &&
               (bias_gradient.empty() || bias_gradient.size() == step.bias.size()),
           "a gradient has the shape of its subject");
    if (step.function != Nonlinearity::identity) {
      const BiasedRows known =
          slope_needs_argument(step.function) ? biased(step.x, step.bias) : biased(step.y, {});
      bench_.launch(gradient.values().size(),
                    SlopeKernel{step.function, known, bench_.at(gradient)});
    }
    if (!bias_gradient.empty()) bench_.sum_columns(gradient, {.floats = at(bias_gradient)});
  }

  void softmax(ConstMatrix x, Matrix y) override {
    expect(same_shape(x, y), "a softmax keeps its shape");
    bench_.launch(x.rows(), SoftmaxKernel{bench_.at(x), gpu_index(x.columns()), bench_.at(y)});
  }

  void softmax_gradient(ConstMatrix y, Matrix gradient) override {
    expect(same_shape(y, gradient), "a gradient has the shape of its subject");
    bench_.launch(y.rows(),
                  SoftmaxGradientKernel{bench_.at(y), gpu_index(y.columns()), bench_.at(gradient)});
  }

  void dropout(std::span<const float> x, double rate, RandomKey key, std::span<float> y) override {
    expect_like(x, y);
    expect(rate >= 0 && rate < 1, "dropout keeps something");
    bench_.launch(x.size(), DropoutKernel{.x = at(x),
                                          .key = key.bits(0),
                                          .threshold = static_cast<std::uint32_t>(rate * 0x1p32),
                                          .factor = static_cast<float>(1 / (1 - rate)),
                                          .y = at(y)});
  }

  void score(const Scoring& scoring) override {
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
    Scratch scratch(bench_);
    const ScoredValues values{.output = bench_.at(output),
                              .target = bench_.at(scoring.target),
                              .scale = static_cast<float>(scoring.scale),
                              .weights = scratch.upload(scoring.weights),
                              .group = gpu_index(size / groups),
                              .output_gradient = at(scoring.output_gradient),
                              .target_gradient = at(scoring.target_gradient),
                              .terms = scratch.take<float>(terms)};
    if (is_by_rows) {
      bench_.launch(terms, SoftmaxLossKernel{values, gpu_index(output.columns())});
    } else {
      bench_.launch(terms, ElementLossKernel{scoring.criterion, values, scoring.delta});
    }
    bench_.sum_all({.values = values.terms}, terms, scoring.scale,
                   {.doubles = reinterpret_cast<double*>(loss_.data()), .adds = scoring.adds});
    Accelerator& gpu = bench_.gpu();
    gpu.record(scored_, GpuQueue::compute);
    gpu.hold_back(GpuQueue::download, scored_);
    gpu.copy(GpuQueue::download, loss_.data(), loss_on_host_.data(), sizeof(double));
    gpu.record(scored_, GpuQueue::download);
  }

  double loss() override {
    bench_.gpu().wait(scored_);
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
    bench_.launch(y.rows() * vectors.count() * vectors.count(),
                  PairDotsKernel{lists(vectors, y, pairs(vectors)), bench_.at(y)});
  }

  void pair_dots_gradient(const Vectors& vectors, ConstMatrix gradient,
                          Matrix x_gradient) override {
    expect(same_shape(vectors.x, x_gradient), "a gradient has the shape of its subject");
    bench_.launch(x_gradient.values().size(),
                  PairDotsGradientKernel{lists(vectors, gradient, pairs(vectors)),
                                         bench_.at(gradient), bench_.at(x_gradient)});
  }

  void pair_sum(const Vectors& vectors, Matrix y) override {
    bench_.launch(y.rows(), PairSumKernel{lists(vectors, y, 1), bench_.at(y)});
  }

  void pair_sum_gradient(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient) override {
    expect(same_shape(vectors.x, x_gradient), "a gradient has the shape of its subject");
    bench_.launch(gradient.rows() * vectors.width,
                  PairSumGradientKernel{lists(vectors, gradient, 1), bench_.at(gradient),
                                        bench_.at(x_gradient)});
  }

  void zero(std::span<float> values) override {
    if (!values.empty()) bench_.gpu().zero(GpuQueue::compute, at(values), values.size_bytes());
  }

  void copy(std::span<const float> from, std::span<float> to) override {
    expect_like(from, to);
    if (!to.empty()) bench_.gpu().copy(GpuQueue::compute, at(from), at(to), to.size_bytes());
  }

  void insert_columns(ConstMatrix part, std::size_t first, Matrix whole) override {
    const GpuIndex columns = columns_within(part, first, whole);
    if (part.rows() == 0) return;
    bench_.launch(part.values().size(),
                  CopyColumnsKernel{bench_.at(part), columns, bench_.at(whole) + first,
                                    gpu_index(whole.columns()), columns});
  }

  void extract_columns(ConstMatrix whole, std::size_t first, Matrix part) override {
    const GpuIndex columns = columns_within(part, first, whole);
    if (part.rows() == 0) return;
    bench_.launch(part.values().size(),
                  CopyColumnsKernel{bench_.at(whole) + first, gpu_index(whole.columns()),
                                    bench_.at(part), columns, columns});
  }

  void add(std::span<const float> a, std::span<const float> b, std::span<float> sum) override {
    expect_like(sum, a, b);
    bench_.launch(sum.size(), AddKernel{at(a), at(b), at(sum)});
  }

  void multiply_add(std::span<const float> a, std::span<const float> b, std::span<const float> c,
                    std::span<float> result) override {
    expect_like(result, a, b, c.empty() ? a : c);
    bench_.launch(result.size(), MultiplyAddKernel{at(a), at(b), at(c), at(result)});
  }

  void clip_norm(std::span<const std::span<float>> parts, double limit) override {
    Scratch scratch(bench_);
    auto* squares = scratch.take<double>(1);
    bench_.gpu().zero(GpuQueue::compute, squares, sizeof(double));
    for (const std::span<float> part : parts) {
      if (part.empty()) continue;
      bench_.sum_all({.values = at(part), .factors = at(part)}, part.size(), 1,
                     {.doubles = squares, .adds = true});
    }
    for (const std::span<float> part : parts) {
      bench_.launch(part.size(), LimitNormKernel{squares, limit, at(part)});
    }
  }

  void clip_values(std::span<float> values, double limit) override {
    bench_.launch(values.size(), ClampKernel{static_cast<float>(limit), at(values)});
  }

 private:
  template <class Float>
  Float* at(std::span<Float> values) {
    return bench_.at(values);
  }

  BiasedRows biased(ConstMatrix x, std::span<const float> bias) {
    expect(bias.empty() || bias.size() == x.columns(), "a bias is as long as a row");
    return {bench_.at(x), at(bias), gpu_index(x.columns())};
  }

  static std::size_t pairs(const Vectors& vectors) {
    return vectors.count() * (vectors.count() - 1) / 2;
  }

  VectorLists lists(const Vectors& vectors, ConstMatrix results, std::size_t each) {
    expect(vectors.x.columns() % vectors.width == 0 && results.rows() == vectors.x.rows() &&
               results.columns() == each,
           "each example has whole vectors and its results");
    return {bench_.at(vectors.x), gpu_index(vectors.count()), gpu_index(vectors.width)};
  }

  static GpuIndex columns_within(ConstMatrix part, std::size_t first, ConstMatrix whole) {
    expect(part.rows() == whole.rows() && first + part.columns() <= whole.columns(),
           "the columns lie within the matrix");
    return gpu_index(part.columns());
  }

  Workbench bench_;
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
