#include <gtest/gtest.h>

#include <csignal>

#include "compute/cuda/gpu_device.h"
#include "tests/gpu/comparison.h"
#include "tests/gpu/emulated_gpu.h"
#include "tests/support/floats.h"

namespace holdfast::transfers_test {
namespace {

TEST(GpuTransfers, KeepTheirOrderAmongKernelsAtAnySize) {
  expect_as_on_cpu(
      [](Device& device, Stock& stock) {
        RandomStream random{RandomKey(1)};
        const auto sum = device.allocate(20'000);
        const auto term = device.allocate(20'000);
        for (int round = 0; round < 30; ++round) {
          const std::size_t count = random.below(round % 3 == 0 ? 20'000 : 900);
          const std::span<float> sums = sum->values().first(count);
          const std::span<float> terms = term->values().first(count);
          device.upload_ahead(random_floats(count, random.bits()), terms);
          device.add(sums, terms, sums);
          std::vector<float> earlier(count);
          const DownloadTicket ticket = device.download(sums, earlier);
          device.upload(random_floats(count, random.bits()), terms);
          device.add(sums, terms, terms);
          std::vector<float> later(count);
          const DownloadTicket last = device.download(terms, later);
          device.await(ticket);
          stock.of(earlier);
          device.await(last);
          stock.of(later);
        }
      },
      0);
}

// Or the other tests could not tell a GPU's memory from the host's.
TEST(EmulatedGpuDeathTest, HostAndDeviceCannotUseEachOthersMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto gpu = make_gpu_device(make_emulated_gpu(), FactorType::fp32);
  const auto array = gpu->allocate(4);
  const auto write_from_host = [&] {
    // A sanitizer's handler would report the fault as a finding.
    static_cast<void>(std::signal(SIGSEGV, SIG_DFL));
    *static_cast<volatile float*>(array->values().data()) = 1;
  };
  EXPECT_DEATH(write_from_host(), "");
  std::vector<float> on_host(4);
  EXPECT_DEATH(gpu->add(on_host, on_host, array->values()), "a GPU computes in its own memory");
}

}  // namespace
}  // namespace holdfast::transfers_test
