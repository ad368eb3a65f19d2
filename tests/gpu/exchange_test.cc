// All-reduce between emulated GPUs, which hold the model and send each other blocks over NCCL.

#include <array>
#include <csignal>
#include <cstring>

#include "tests/gpu/gpu_jobs.h"
#include "tests/support/sanitizers.h"

namespace holdfast::exchange_test {
namespace {

const std::string kFourSlices = "--set train.slices=4 ";
constexpr std::string_view kOverNccl = "exchanges blocks over NCCL";

class GpuExchanges : public GpuJobs {
 protected:
  void SetUp() override {
    if (HOLDFAST_HAS_CUDA == 0) GTEST_SKIP() << "this build has no NCCL module";
  }

  std::size_t connections() const {
    const std::string log = log_of("worker-0");
    std::size_t count = 0;
    for (std::size_t at = 0; (at = log.find(kOverNccl, at)) != std::string::npos; ++at) ++count;
    return count;
  }

  void await_nccl(std::size_t workers, std::size_t earlier = 0) const {
    await_training(workers);
    await("NCCL", [&] { return connections() > earlier; });
    await_progress();
  }

  /// The bytes that have gone up to a worker's GPU, and down from it.
  std::array<std::uint64_t, 2> traffic_of(std::string_view worker) const {
    const std::string bytes = read_file(path(fmt::format("traffic/{}", pid_of(worker))));
    std::array<std::uint64_t, 2> counts{};
    std::memcpy(counts.data(), bytes.data(), sizeof counts);
    return counts;
  }

  /// Stops the job, and compares it with one worker that pushes to a server.
  void expect_servers_bytes(Process& job, const std::string& settings = "") {
    stop({&job});
    for (const Recovery& recovery : result().recoveries) EXPECT_EQ(recovery.steps_replayed, 0);
    const std::string rest =
        fmt::format("{}{}--set train.max_steps={} ", kFourSlices, settings, result().steps + 1);
    run(with_gpus("90") + kTrain + rest);
    run(with_gpus("90") + "holdfast train job.toml --model-dir calm --ps 1 " + rest);
    expect_same_weights("out", "calm");
  }
};

class GpuCounts : public GpuExchanges, public testing::WithParamInterface<std::size_t> {
 protected:
  std::string gpus() const {
    return with_gpus(std::string("90,90,90,90").substr(0, (3 * GetParam()) - 1));
  }
};

TEST_P(GpuCounts, GiveTheServersBytesAfterALoss) {
  Process& job = start(gpus() + kTrainForever + kFourSlices);
  await_nccl(GetParam());
  const std::size_t before = connections();
  disturb("worker 1", SIGKILL);
  await_nccl(GetParam(), before);
  disturb("worker 0", SIGSTOP);
  expect_servers_bytes(job);
}

INSTANTIATE_TEST_SUITE_P(Of, GpuCounts, testing::Values(2, 4), testing::PrintToStringParamName());

class GpuTraffics : public GpuCounts {};

TEST_P(GpuTraffics, InASteadyStepAreTheBatchAndAFewScalars) {
  std::filesystem::create_directory(path("traffic"));
  Process& job = start(gpus() + "EMULATED_TRAFFIC=traffic " + kTrainForever + kFourSlices +
                       "--set checkpoint.every_seconds=3600");
  GetParam() > 1 ? await_nccl(GetParam()) : await_training(1);
  // A status lags, so the steps are counted generously: the bounds can only be too tight.
  const Step first = status().step;
  const auto before = traffic_of("worker 0");
  await("some steps", [&] { return status().step > first + 100; });
  const auto after = traffic_of("worker 0");
  stop({&job});
  const std::uint64_t steps = result().steps - first;

  // 64 pixels and 4 classes for each example, against 6,628 parameters.
  const std::uint64_t batch_bytes = 32 / GetParam() * (64 + 4) * sizeof(float);
  const std::uint64_t slices = 4 / GetParam();
  EXPECT_GT(after[0], before[0]);
  EXPECT_LE(after[0] - before[0], steps * (batch_bytes + (64 * slices)));
  EXPECT_GT(after[1], before[1]);
  EXPECT_LE(after[1] - before[1], steps * 16 * slices);
}

INSTANTIATE_TEST_SUITE_P(Of, GpuTraffics, testing::Values(1, 2, 4),
                         testing::PrintToStringParamName());

TEST_F(GpuExchanges, ALargeCompressedModelReachesANewcomerStepByStep) {
  if (kIsSanitized) GTEST_SKIP() << "a step of this model on an emulated GPU would take seconds";
  const std::string large =
      "--set model.layers.hidden.units=33000 --set cluster.compression=bf16 "
      "--set train.batch_size=4 ";
  Process& job = start(with_gpus("90,90") + kTrainForever + kFourSlices + large);
  await_training(2);
  disturb("worker 0", SIGKILL);
  await_training(2);
  disturb("worker 1", SIGKILL);
  EXPECT_THAT(log_of("worker-0"), HasSubstr("and catches up"));
  expect_servers_bytes(job, large);
}

TEST_F(GpuExchanges, GarbageFromAFailedTransferIsNotUsed) {
  Process& job = start(with_gpus("90,90") + kTrainForever + kFourSlices);
  await_nccl(2);
  const std::size_t before = connections();
  write_file(path("nccl-fault"), "");
  await_nccl(2, before);
  EXPECT_THAT(log_of("worker-0") + log_of("worker-1"), HasSubstr("has failed: NCCL: unhandled"));
  expect_servers_bytes(job);
  EXPECT_THAT(losses(), IsEmpty());
}

TEST_F(GpuExchanges, GoThroughTheHostWhereNcclKeepsFailing) {
  write_file(path("no-nccl"), "");
  Process& job = start(with_gpus("90,90") + kTrainForever + kFourSlices);
  job.await_text("NCCL keeps failing");
  await_training(2);
  expect_servers_bytes(job);
}

TEST_F(GpuExchanges, DoWithoutNcclOnOneGpuOrIfTold) {
  for (const std::string& train :
       {with_gpus("90") + kTrainForever + "--workers 2 ",
        with_gpus("90,90") + kTrainForever + "--set cluster.nccl=false "}) {
    for (const char* folder : {"out", "calm"}) std::filesystem::remove_all(path(folder));
    Process& job = start(train + kFourSlices);
    await_training(2);
    expect_servers_bytes(job);
    EXPECT_THAT(read_file(path("out/events.jsonl")), Not(HasSubstr(R"("gpu_transport":"nccl")")));
  }
}

TEST_F(GpuExchanges, PassChaos) {
  const Process& chaos =
      run(with_gpus("90,90") +
          "holdfast chaos job.toml --model-dir trial --faults kill,term --count 3 "
          "--set train.max_steps=1000");
  EXPECT_THAT(chaos.output(), HasSubstr("the weights are the same bytes"));
  EXPECT_THAT(read_file(path("trial/disturbed/logs/worker-0.log")), HasSubstr(kOverNccl));
}

}  // namespace
}  // namespace holdfast::exchange_test
