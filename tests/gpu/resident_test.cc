// A model whose weights stay on its GPU: what it keeps between calls, and what crosses to the host.

#include <gtest/gtest.h>

#include <thread>

#include "compute/cuda/gpu_device.h"
#include "compute/cuda/gpu_math.h"
#include "compute/cuda/kernel.h"
#include "core/job/job_file.h"
#include "model/model.h"
#include "tests/gpu/comparison.h"
#include "tests/gpu/emulated_gpu.h"
#include "tests/support/files.h"
#include "tests/support/floats.h"

namespace holdfast::resident_test {
namespace {

using Floats = std::vector<float>;

constexpr std::size_t kExamples = 16;
constexpr std::size_t kImageFloats = std::size_t{8} * 8 * 3;

/// In fp32 its second convolution is Winograd's, and its third has padding at one end only.
Job job_in(Precision precision) {
  const ScratchFolder folder;
  write_file(folder / "job.toml", R"(
    data.train = "records"
    [features]
    image = { type = "number", shape = [8, 8, 3] }
    label = { type = "class", count = 3 }
    [model]
    layers = [
      { type = "conv2d", name = "stem", input = "image", filters = 32, kernel_size = 1, activation = "relu" },
      { type = "conv2d", filters = 32, kernel_size = 3, padding = 1, use_bias = false },
      { type = "batch_norm", name = "normed" },
      { type = "add", input = ["normed", "stem"] },
      { type = "activation", activation = "relu" },
      { type = "conv2d", filters = 4, kernel_size = 3, strides = 2, padding = "same" },
      { type = "flatten" },
      { type = "dense", units = 3 }]
    loss = { type = "softmax_cross_entropy", target = "label" })");
  Job job = load_job(folder / "job.toml");
  job.train.precision = precision;
  return job;
}

Batch batch_of(std::uint64_t seed, std::size_t size = kExamples) {
  return {.size = size,
          .columns = {{.numbers = random_floats(size * kImageFloats, seed)},
                      {.classes = std::vector(size, 1)}}};
}

class Resident {
 public:
  explicit Resident(const std::shared_ptr<Accelerator>& gpu, Precision precision = Precision::bf16)
      : math_(make_gpu_math(gpu, GpuQueue::compute)),
        model_(make_trainable(job_in(precision), {}, ModelGpu{gpu, /*holds_weights=*/true})),
        size_(describe_model(job_in(precision)).layout.size),
        weights_(math_->allocate(size_, Memory::heap)),
        gradient_(math_->allocate(size_, Memory::heap)) {
    set_weights(1);
    hold();
  }

  Trainable& model() { return *model_; }
  bool is_weight(const void* memory) const {
    const std::span<const float> all = weights_->values();
    return !std::less<const void*>()(memory, all.data()) &&
           std::less<const void*>()(memory, all.data() + all.size());
  }
  void hold() { model_->hold_weights(weights_->values()); }
  void set_weights(std::uint64_t seed) {
    math_->wait(math_->fence());
    math_->upload(random_floats(size_, seed, 0.2), weights_->values());
  }

  double compute(const Batch& batch) {
    return model_->compute(batch, RandomKey(1), weights_->values(), {}, gradient_->values()).loss;
  }
  void update() {
    math_->update(std::array{TensorUpdate{
        {.rate = 0.001F}, {gradient_->values(), weights_->values(), weights_->values()}}});
    hold();
  }
  Floats gradient_of(const Batch& batch) {
    compute(batch);
    Floats gradient(size_);
    math_->wait(math_->fence());
    math_->download(gradient_->values(), gradient);
    return gradient;
  }

 private:
  std::shared_ptr<VectorMath> math_;
  std::unique_ptr<Trainable> model_;
  std::size_t size_;
  std::shared_ptr<Buffer> weights_;
  std::shared_ptr<Buffer> gradient_;
};

TEST(ResidentModel, OwesNothingToEarlierWeightsOrBatches) {
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    const DeviceKind kind = gpus_to_test().front();
    Resident used(kind.open(), precision);
    used.compute(batch_of(1));
    used.model().hold_weights({});
    for (const std::uint64_t seed : {2, 3, 4, 5}) {
      const Batch batch = batch_of(seed, seed == 4 ? 5 : kExamples);
      Resident fresh(kind.open(), precision);
      for (Resident* each : {&used, &fresh}) {
        each->set_weights(seed);
        if (seed > 3 || each == &fresh) each->hold();
      }
      EXPECT_TRUE(same_bytes(used.gradient_of(batch), fresh.gradient_of(batch))) << seed;
    }
  }
}

TEST(ResidentModel, ConvertsItsWeightsOnceAStep) {
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    std::vector<const void*> sources;
    const auto note = [&](const GpuKernel& kernel) {
      if (const auto* it = std::get_if<ConvertKernel>(&kernel.function))
        sources.push_back(it->from.data);
      if (const auto* it = std::get_if<TransposeKernel>(&kernel.function))
        sources.push_back(it->from.data);
      if (const auto* it = std::get_if<ToPointsKernel>(&kernel.function))
        sources.push_back(it->images);
    };
    Resident resident(make_emulated_gpu({.on_launch = note}), precision);
    const auto conversions_in_slice = [&] {
      sources.clear();
      resident.compute(batch_of(1));
      return std::ranges::count_if(sources, [&](const void* it) { return resident.is_weight(it); });
    };
    for (int step = 0; step < 2; ++step) {
      // Floats need none for the dense layer, and two for Winograd's convolution.
      EXPECT_EQ(conversions_in_slice(), 4);
      EXPECT_EQ(conversions_in_slice(), 0);
      resident.update();
    }
  }
}

TEST(ResidentModel, ExchangesOnlyTheBatchAndTheLossWithTheHost) {
  const auto traffic = std::make_shared<GpuTraffic>();
  Resident resident(make_emulated_gpu({.traffic = traffic}));
  for (const bool is_staged : {false, true}) {
    traffic->up = traffic->down = 0;
    const Batch batch = batch_of(1);
    if (is_staged) resident.model().stage(batch);
    EXPECT_EQ(traffic->up, is_staged ? kExamples * kImageFloats * sizeof(float) : 0);
    resident.compute(batch);
    resident.update();
    EXPECT_EQ(traffic->up, kExamples * (kImageFloats + 3) * sizeof(float));
    EXPECT_EQ(traffic->down, sizeof(double));
  }
}

TEST(ResidentModel, GivesTheSameBytesWhateverWasStaged) {
  for (const DeviceKind& kind : gpus_to_test()) {
    SCOPED_TRACE(kind.name);
    Resident resident(kind.open());
    Trainable& model = resident.model();
    std::vector<Floats> expected;
    std::vector<Batch> batches;
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      expected.push_back(
          resident.gradient_of(batches.emplace_back(batch_of(seed, 1 + (seed % 3)))));
    }
    // Each goes up while the one before it is computed.
    for (std::size_t i = 0; i + 1 < batches.size(); ++i) {
      const std::jthread input([&] { model.stage(batches[i + 1]); });
      EXPECT_TRUE(same_bytes(resident.gradient_of(batches[i]), expected[i])) << i;
    }
    // More than are kept, and in another order.
    for (const Batch& batch : batches) model.stage(batch);
    for (std::size_t i = batches.size(); i-- > 0;) {
      EXPECT_TRUE(same_bytes(resident.gradient_of(batches[i]), expected[i])) << i;
    }

    Batch& refilled = batches[0];
    const auto expect_after = [&](std::size_t other, const std::function<void()>& amends) {
      std::ranges::copy(batches[other].columns[0].numbers, refilled.columns[0].numbers.begin());
      amends();
      EXPECT_TRUE(same_bytes(resident.gradient_of(refilled), expected[other])) << other;
    };
    model.stage(refilled);
    expect_after(3, [&] { model.stage(refilled); });
    expect_after(6, [] {});
    model.stage(refilled);
    expect_after(9, [&] { model.unstage(refilled); });
  }
}

TEST(ResidentModel, TakesALargeStagedVectorWhole) {
  const Floats values = random_floats(2'000'003, 1);
  const auto device = make_gpu_device(gpus_to_test().front().open(), FactorType::fp32);
  const auto array = device->allocate(values.size());
  device->stage(values);
  ASSERT_TRUE(device->take_staged(values, array->values()));
  Floats received(values.size());
  device->await(device->download(array->values(), received));
  EXPECT_TRUE(same_bytes(received, values));
}

}  // namespace
}  // namespace holdfast::resident_test
