#include "core/params/versions.h"

#include <gtest/gtest.h>

#include "compute/cuda/gpu_math.h"
#include "tests/gpu/comparison.h"
#include "tests/support/floats.h"

namespace holdfast::versions_test {
namespace {

constexpr std::size_t kFloats = 4096;

/// Snapshots, held from different steps on, through an empty step and a return to an earlier one.
std::vector<std::vector<float>> history_on(const std::shared_ptr<VectorMath>& math) {
  const ParameterLayout layout{
      .tensors = {{.name = "a", .shape = {1000}, .initializer = Initializer::ones},
                  {.name = "b",
                   .shape = {3088},
                   .offset = 1008,
                   .optimizer = OptimizerSpec{.type = OptimizerSpec::Type::adagrad}}},
      .size = kFloats};
  const Job job{.optimizer = {.type = OptimizerSpec::Type::adam}};
  Versions versions(Optimizer(job, layout), {.count = kFloats}, Memory::heap, 1024, math);
  versions.initialize(layout, job);
  const auto on_host = [&](const Payload& values) {
    return math->on_host(values, versions.fence(), Memory::heap);
  };

  std::vector<Payload> held;
  const auto step = [&](double weight, bool is_saved) {
    const Step next = versions.newest().progress.step + 1;
    const auto gradient = math->allocate(kFloats, Memory::heap);
    math->upload(random_floats(kFloats, next), gradient->values());
    versions.update({.step = next}, weight, [&](std::size_t offset, std::size_t count) {
      return gradient->values().subspan(offset, count);
    });
    if (is_saved) held.insert(held.end(), {versions.newest().weights, versions.slots()});
  };
  step(2, false);
  step(3, true);
  step(0, true);
  step(1, false);
  versions.reset({.step = 2}, [&](std::span<float> weights, std::span<float> slots) {
    std::ranges::copy(on_host(held[0]).values(), weights.begin());
    std::ranges::copy(on_host(held[1]).values(), slots.begin());
  });
  held.push_back(versions.slots());
  step(1, true);

  std::vector<std::vector<float>> history;
  history.reserve(held.size());
  for (const Payload& each : held) {
    const Payload copy = on_host(each);
    history.emplace_back(copy.values().begin(), copy.values().end());
  }
  return history;
}

TEST(GpuVersions, AreThoseThatAServerMakes) {
  const auto expected = history_on(host_math());
  for (const DeviceKind& kind : gpus_to_test()) {
    const auto actual = history_on(make_gpu_math(kind.open(), GpuQueue::exchange));
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(same_bytes(actual[i], expected[i])) << i;
  }
}

}  // namespace
}  // namespace holdfast::versions_test
