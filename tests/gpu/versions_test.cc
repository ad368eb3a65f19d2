#include "params/versions.h"

#include <gtest/gtest.h>

#include "tests/gpu/comparison.h"
#include "tests/support/floats.h"

namespace holdfast {
namespace {

constexpr std::size_t kFloats = 4096;

/// Snapshots, held from different steps on, through an empty step and a return to an earlier one.
std::vector<std::vector<float>> history_on(std::unique_ptr<Device> device) {
  const ParameterLayout layout{
      .tensors = {{.name = "a", .shape = {1000}, .initializer = Initializer::ones},
                  {.name = "b",
                   .shape = {3088},
                   .offset = 1008,
                   .optimizer = OptimizerSpec{.type = OptimizerSpec::Type::adagrad}}},
      .size = kFloats};
  const Job job{.optimizer = {.type = OptimizerSpec::Type::adam}};
  Versions versions(Optimizer(job, layout), {.count = kFloats}, Memory::heap, 1024);
  versions.initialize(layout, job);
  if (device) versions.offload(std::move(device));

  std::vector<Payload> held;
  const auto step = [&](double weight, bool is_saved) {
    const Step next = versions.newest().progress.step + 1;
    const std::vector<float> gradient = random_floats(kFloats, next);
    versions.update({.step = next}, weight, [&](std::size_t offset, std::size_t count) {
      return std::span(gradient).subspan(offset, count);
    });
    if (is_saved) held.insert(held.end(), {versions.newest().weights, versions.slots()});
  };
  step(2, false);
  step(3, true);
  step(0, true);
  step(1, false);
  versions.reset({.step = 2}, [&](std::span<float> weights, std::span<float> slots) {
    std::ranges::copy(held[0].values(), weights.begin());
    std::ranges::copy(held[1].values(), slots.begin());
  });
  held.push_back(versions.slots());
  step(1, true);

  std::vector<std::vector<float>> history;
  history.reserve(held.size());
  for (const Payload& each : held) history.emplace_back(each.values().begin(), each.values().end());
  return history;
}

TEST(GpuVersions, AreThoseThatAServerMakes) {
  const auto expected = history_on(nullptr);
  for (const DeviceKind& kind : gpus_to_test()) {
    const auto actual = history_on(kind.make(FactorType::fp32));
    for (std::size_t i = 0; i < expected.size(); ++i) expect_close(actual[i], expected[i], 1e-6);
  }
}

}  // namespace
}  // namespace holdfast
