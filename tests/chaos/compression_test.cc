// cluster.compression = "bf16". The simulator checks its sums against a plain loop.

#include <fmt/core.h>

#include "tests/support/job_test.h"
#include "tests/support/sandbox.h"

namespace holdfast::compression_test {
namespace {

/// Seven slices, so that workers hold subtrees of several sizes.
const std::string kBf16 = "--set cluster.compression=bf16 --set train.slices=7 ";

using Compression = JobTest;

TEST_F(Compression, GivesOneModelOnAnyCluster) {
  const auto train = [&](std::string_view folder, const std::string& options) {
    run(fmt::format("holdfast train job.toml --model-dir {} {}", folder, options));
    return read_file(path(folder) / "export/model.safetensors");
  };
  const std::string alone = train("alone", kBf16 + "--workers 1 --ps 1");
  EXPECT_TRUE(train("three", kBf16 + "--workers 3 --ps 2 --set cluster.ps_copies=2") == alone);
  EXPECT_TRUE(train("tcp", kBf16 + "--workers 2 --ps 3 --set cluster.transport=tcp") == alone);
  EXPECT_FALSE(train("plain", "--set train.slices=7 --workers 1") == alone);
}

TEST_F(Compression, KilledWorker) {
  run_with_fault(kTrainLong + kBf16 + "--workers 2 --ps 2", 2, "worker 1");
  EXPECT_THAT(losses(), Contains("worker 1 was killed by signal 9"));
  expect_calm_weights(kBf16);
}

TEST_F(Compression, KilledServerWithACopy) {
  run_with_fault(kTrainLong + kBf16 + "--workers 2 --ps 2 --set cluster.ps_copies=2", 2, "ps 1");
  EXPECT_THAT(losses(), Contains("ps 1 was killed by signal 9"));
  expect_calm_weights(kBf16);
}

TEST_F(Compression, CannotBeDroppedOnResuming) {
  run(kTrain + kBf16 + "--workers 1 --set train.max_steps=5");
  EXPECT_THAT(refusal_of(kTrain + "--set train.slices=7"),
              HasSubstr(R"(cluster.compression was "bf16")"));
}

// A step pulls the weights, which stay whole, and pushes a gradient of their size.
TEST_F(Compression, SavesHalfOfEachGradientOnTheWire) {
  SKIP_WITHOUT_SANDBOX();
  const auto traffic = [&](const std::string& compression) {
    const Sandbox host("--net");
    host.run("ip link set lo up");
    run(
        host.enter(fmt::format("holdfast train job.toml --model-dir {0} --workers 1 --ps 1 "
                               "--set cluster.transport=tcp --set cluster.compression={0}",
                               compression)));
    const std::string counters = proc_file(host.pid(), "net/dev");
    return std::stod(counters.substr(counters.find(" lo:") + 4));
  };
  const double saved = traffic("none") - traffic("bf16");
  const auto weights = std::filesystem::file_size(path("none/export/model.safetensors"));
  EXPECT_NEAR(saved / static_cast<double>(kToySteps * weights), 0.5, 0.1);
}

}  // namespace
}  // namespace holdfast::compression_test
