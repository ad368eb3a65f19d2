#include "tests/gpu/comparison.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "compute/cpu/cpu_device.h"
#include "compute/cuda/gpu_device.h"
#include "compute/cuda/gpus.h"
#include "tests/gpu/emulated_gpu.h"
#include "tests/support/floats.h"

namespace holdfast {

std::unique_ptr<Device> DeviceKind::make(FactorType type) const {
  constexpr std::size_t kChunkBytes = 4000;
  return make_gpu_device(open(), type, {}, kChunkBytes);
}

std::vector<DeviceKind> gpus_to_test() {
  if (std::getenv("HOLDFAST_TEST_GPUS") != nullptr) return {{"GPU 0", [] { return open_gpu(0); }}};
  const auto emulated = [](const Emulation& emulation) {
    return [=] { return make_emulated_gpu(emulation); };
  };
  return {
      {"lazy", emulated({})},
      {"hasty copies", emulated({.hasty = {GpuQueue::upload, GpuQueue::download, GpuQueue::exchange,
                                           GpuQueue::transfer}})},
      {"hasty kernels, no cuDNN", emulated({.hasty = {GpuQueue::compute}, .has_cudnn = false})}};
}

void expect_close(std::span<const float> actual, std::span<const float> expected,
                  double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  float largest = 0;
  for (const float value : expected) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    ASSERT_NEAR(actual[i], expected[i], tolerance * largest)
        << "at " << i << " of " << actual.size();
  }
}

std::span<float> Stock::of(std::span<const float> values) {
  const std::size_t shift = arrays_.size() % 2;
  const std::span<float> copy =
      arrays_.emplace_back(device_.allocate(shift + values.size()))->values().subspan(shift);
  device_.upload(values, copy);
  return copy;
}

std::span<float> Stock::floats(std::size_t count, double limit, float centre) {
  std::vector<float> values = random_floats(count, arrays_.size(), limit);
  for (float& value : values) {
    value += centre;
    if (rounding_ == FactorType::bf16) value = to_float(to_brain_float(value));
  }
  return of(values);
}

std::vector<std::vector<float>> Stock::collect() {
  std::vector<std::vector<float>> all;
  DownloadTicket last{};
  for (const auto& array : arrays_) {
    last = device_.download(array->values(), all.emplace_back(array->values().size()));
  }
  device_.await(last);
  return all;
}

std::vector<std::vector<float>> outcome_of(const Trial& trial, Device& device,
                                           FactorType rounding) {
  Stock stock(device, rounding);
  trial(device, stock);
  return stock.collect();
}

void expect_as_on_cpu(const Trial& trial, double tolerance) {
  const auto expected = outcome_of(trial, *make_cpu_device(1));
  for (const DeviceKind& kind : gpus_to_test()) {
    const auto gpu = kind.make(FactorType::fp32);
    const auto actual = outcome_of(trial, *gpu);
    const auto again = outcome_of(trial, *gpu);
    for (std::size_t array = 0; array < expected.size(); ++array) {
      SCOPED_TRACE(testing::Message() << kind.name << ", array " << array);
      expect_close(actual[array], expected[array], tolerance);
      EXPECT_TRUE(same_bytes(actual[array], again[array]));
    }
  }
}

}  // namespace holdfast
