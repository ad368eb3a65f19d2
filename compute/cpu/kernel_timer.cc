#include "compute/cpu/kernel_timer.h"

#include <algorithm>
#include <span>

namespace holdfast {
namespace {

constexpr std::uint64_t kFirstTrials = 3;
constexpr std::uint64_t kCallsPerTrial = 64;
/// Being interrupted only ever adds time, so a cost falls at once and rises slowly.
constexpr double kMostRise = 1.05;

}  // namespace

std::size_t KernelTimer::choose(std::size_t kernels) {
  const std::uint64_t call = calls_++;
  if (call < kFirstTrials * kernels) return call % kernels;
  if (call % kCallsPerTrial == 0) return call / kCallsPerTrial % kernels;
  const auto costs = std::span(costs_).first(kernels);
  return std::ranges::min_element(costs) - costs.begin();
}

void KernelTimer::record(std::size_t kernel, double cost) {
  double& known = costs_.at(kernel);
  known = known > 0 ? std::min(cost, known * kMostRise) : cost;
}

}  // namespace holdfast
