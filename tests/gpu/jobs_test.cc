#include <fmt/core.h>

#include <csignal>

#include "base/error.h"
#include "base/module.h"
#include "compute/cpu/bf16_factors.h"
#include "compute/cuda/gpus.h"
#include "tests/gpu/gpu_jobs.h"

namespace holdfast {
namespace {

TEST_F(GpuJobs, CudaIsRefusedWhereThereIsNoneAndAutoSaysWhy) {
  const auto expect_no_gpu = [&](const std::string& host, const std::string& reason) {
    EXPECT_THAT(refusal_of(host + kTrain + "--set train.device=cuda"),
                AllOf(HasSubstr(R"(train.device is "cuda")"), HasSubstr(reason)));
    EXPECT_THAT(run(host + "holdfast check job.toml").output(),
                HasSubstr("workers compute on the CPU, since " + reason));
  };
  expect_no_gpu(with_gpus(""), "CUDA sees no GPU");
  expect_no_gpu(with_gpus("90,75"), "GPU 1 (Emulated sm_75) has compute capability 7.5");
  if (!has_nvidia_driver()) expect_no_gpu("", "NVIDIA's driver (libcuda.so.1) is not installed");
  EXPECT_FALSE(std::filesystem::exists(path("out/checkpoints")));
}

TEST_F(GpuJobs, TheCpuCanBeAskedFor) {
  run(with_gpus("90") + kTrain + "--set train.device=cpu");
  EXPECT_THAT(log_of("worker-0"), Not(HasSubstr("GPU")));
}

TEST_F(GpuJobs, WorkersTakeTheGpusOfTheirLocalRanksAndShareThem) {
  const std::string output =
      run_with_fault(with_gpus("80,90") + "mpirun -np 3 " + kTrainLong, 3, "worker 1").output();
  EXPECT_THAT(output, HasSubstr("workers compute on 2 GPUs"));
  EXPECT_THAT(log_of("worker-0"), HasSubstr("computes on GPU 0"));
  EXPECT_THAT(log_of("worker-1"), HasSubstr("computes on GPU 1"));
  EXPECT_THAT(log_of("worker-2"), HasSubstr("computes on GPU 0"));
  EXPECT_THAT(read_file(path("out/events.jsonl")), HasSubstr("they round differently"));
}

TEST_F(GpuJobs, AFailedGpuIsALostReplicaAndLeavesNoTrace) {
  Process& job = start(with_gpus("90") + kTrainForever + "--workers 2");
  await_training(2);
  write_file(path("fault"), "");
  await("a recovery", [&] { return count_events("recovery") == 1; });
  await_training(2);
  disturb("worker 1", SIGKILL);
  stop({&job});
  EXPECT_THAT(losses(), Contains(HasSubstr("failed (CUDA cannot finish its work: uncorrectable")));
  EXPECT_THAT(read_file(path("out/events.jsonl")), Not(HasSubstr("round differently")));

  const std::string rest = fmt::format("--set train.max_steps={}", result().steps + 20);
  run(with_gpus("90") + kTrain + rest);
  run(with_gpus("90") + "holdfast train job.toml --model-dir calm --workers 1 " + rest);
  expect_same_weights("out", "calm");
}

TEST_F(GpuJobs, AllReduceUpdatesOnTheGpuAndGivesTheServersBytes) {
  Process& job = start(with_gpus("90,90") + kTrainForever + "--workers 2 --ps 0");
  await_training(2);
  disturb("worker 0", SIGKILL);
  await_training(2);
  disturb("worker 1", SIGKILL);
  stop({&job});

  const std::string rest = fmt::format("--set train.max_steps={}", result().steps + 20);
  run(with_gpus("90") + kTrain + "--ps 0 " + rest);
  run(with_gpus("90") + "holdfast train job.toml --model-dir calm --workers 1 --ps 1 " + rest);
  expect_same_weights("out", "calm");
}

TEST_F(GpuJobs, EveryDeviceAndPrecisionLearnsAlike) {
  run(kTrain + "--set train.device=cpu");
  const double loss = final_loss();
  const auto expect_loss = [&](const std::string& command, double share) {
    std::filesystem::remove_all(path("out"));
    run(command);
    EXPECT_NEAR(final_loss(), loss, share * loss) << command;
    EXPECT_NE(final_loss(), loss) << command;
  };
  expect_loss(with_gpus("90") + kTrain, 0.01);
  expect_loss(with_gpus("90") + kTrain + "--set train.precision=bf16", 0.05);
  if (bf16_support() == Bf16Support::none) return;
  expect_loss(kTrain + "--set train.device=cpu --set train.precision=bf16", 0.05);
}

TEST_F(GpuJobs, Bf16IsRefusedOnAProcessorWithoutIt) {
  EXPECT_THAT(refusal_of("DNNL_MAX_CPU_ISA=AVX2 " + kTrain +
                         "--set train.device=cpu --set train.precision=bf16"),
              HasSubstr("needs a GPU or a processor with AVX-512"));
}

TEST(CudaModule, LoadsWithoutADriverAndSaysWhatIsMissing) {
  if (HOLDFAST_HAS_CUDA == 0 || has_nvidia_driver()) GTEST_SKIP() << "no toolkit, or a driver";
  EXPECT_THAT([] { open_gpu(0); },
              testing::ThrowsMessage<Error>(HasSubstr("CUDA cannot use the GPU: CUDA driver")));
}

}  // namespace
}  // namespace holdfast
