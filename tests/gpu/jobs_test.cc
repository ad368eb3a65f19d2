#include <fmt/core.h>

#include <csignal>

#include "compute/cpu/bf16_factors.h"
#include "compute/cuda/gpus.h"
#include "core/base/error.h"
#include "core/base/module.h"
#include "tests/gpu/gpu_jobs.h"

namespace holdfast::jobs_test {
namespace {

TEST_F(GpuJobs, CudaIsRefusedWhereThereIsNoneAndAutoSaysWhy) {
  const auto expect_no_gpu = [&](const std::string& host, const std::string& reason) {
    EXPECT_THAT(refusal_of(host + kTrain + "--set train.device=cuda"),
                AllOf(HasSubstr(R"(train.device is "cuda")"), HasSubstr(reason)));
    EXPECT_THAT(run(host + "holdfast check job.toml").output(),
                HasSubstr("workers compute on the CPU, since " + reason));
  };
  expect_no_gpu(with_gpus(""), "CUDA sees no GPU");
  expect_no_gpu(with_gpus("70"), "GPU 0 (Emulated sm_70) has compute capability 7.0");
  if (!has_nvidia_driver()) expect_no_gpu("", "NVIDIA's driver (libcuda.so.1) is not installed");
  EXPECT_FALSE(std::filesystem::exists(path("out/checkpoints")));
}

TEST_F(GpuJobs, TheCpuCanBeAskedFor) {
  run(with_gpus("90") + kTrain + "--set train.device=cpu");
  EXPECT_THAT(log_of("worker-0"), Not(HasSubstr("GPU")));
}

TEST_F(GpuJobs, WorkersTakeTheGpusOfTheirLocalRanksAndShareThem) {
  const std::string output =
      run_with_fault(with_gpus("90,90") + "mpirun -np 3 " + kTrainLong, 3, "worker 1").output();
  EXPECT_THAT(output, HasSubstr("workers compute on 2 GPUs"));
  EXPECT_THAT(log_of("worker-0"), HasSubstr("computes on GPU 0"));
  EXPECT_THAT(log_of("worker-1"), HasSubstr("computes on GPU 1"));
  EXPECT_THAT(log_of("worker-2"), HasSubstr("computes on GPU 0"));
}

TEST_F(GpuJobs, AHostTakesItsBestGpusAndSaysWhyNotTheOthers) {
  const std::string output = run(with_gpus("70,90,80,90") + kTrain).output();
  EXPECT_THAT(output, AllOf(HasSubstr("workers compute on 2 GPUs (Emulated sm_90)"),
                            HasSubstr("GPU 0 (Emulated sm_70) has compute capability 7.0"),
                            HasSubstr("GPU 2 (Emulated sm_80) is of another model")));
  EXPECT_THAT(log_of("worker-0"), HasSubstr("computes on GPU 1"));
  EXPECT_THAT(log_of("worker-1"), HasSubstr("computes on GPU 3"));
}

TEST_F(GpuJobs, AT4ComputesInFp32Alone) {
  EXPECT_THAT(run(with_gpus("75") + kTrain).output(), HasSubstr("workers compute on 1 GPU"));
  EXPECT_THAT(
      refusal_of(with_gpus("75") + kTrain + "--set train.device=cuda --set train.precision=bf16"),
      HasSubstr("has compute capability 7.5, and bf16 needs 8.0"));
}

TEST_F(GpuJobs, HostsWithOtherGpusAreWarnedOf) {
  run(fmt::format("mpirun -np 1 env {0}{2} : -np 1 env {1}{2}", with_gpus("80"), with_gpus("90"),
                  kTrainLong));
  EXPECT_THAT(read_file(path("out/events.jsonl")), HasSubstr("they round differently"));
}

TEST_F(GpuJobs, ByDefaultEachGpuHasAWorkerAndASlice) {
  leave_slices_open();
  EXPECT_THAT(run(with_gpus("90,90,90") + kTrain).output(),
              AllOf(HasSubstr("in 3 slices; all-reduce among 3 workers"),
                    HasSubstr("workers compute on 3 GPUs")));
  EXPECT_THAT(
      run(with_gpus("90,90,90") + "mpirun -np 2 holdfast train job.toml --model-dir two").output(),
      AllOf(HasSubstr("in 3 slices; all-reduce among 2 workers"),
            HasSubstr("workers compute on 2 of 3 GPUs")));
  expect_same_weights("out", "two");
  EXPECT_THAT(
      run(with_gpus("90,90") + "holdfast train job.toml --model-dir served --ps 1").output(),
      HasSubstr("in 2 slices; 2 workers, 1 server"));
}

TEST_F(GpuJobs, AJobKeepsItsSlicesOnOtherGpus) {
  leave_slices_open();
  run(with_gpus("90,90,90") + kTrain + "--set train.max_steps=50");
  EXPECT_THAT(run(with_gpus("90") + kTrain).output(),
              HasSubstr("in 3 slices; all-reduce among 1 worker"));
  run(with_gpus("90,90,90") + "holdfast train job.toml --model-dir calm");
  expect_same_weights("out", "calm");
}

TEST_F(GpuJobs, AGradientIsClippedOnTheGpuAsOnServers) {
  const std::string train =
      with_gpus("90,90") + "holdfast train job.toml --set train.max_steps=20 ";
  const std::string clipped = train + "--set optimizer.clip_norm=0.05 ";
  EXPECT_THAT(run(clipped + "--model-dir out").output(), HasSubstr("all-reduce among 2 workers"));
  run(clipped + "--model-dir served --ps 2");
  expect_same_weights("out", "served");
}

TEST_F(GpuJobs, AutoLeavesAGpuThatFailsItsTrial) {
  leave_slices_open();
  write_file(path("fault"), "");
  EXPECT_THAT(
      run(with_gpus("90") + kTrain).output(),
      HasSubstr("workers compute on the CPU, since GPU 0 (Emulated sm_90) failed its trial: "
                "CUDA cannot finish its work: uncorrectable ECC error"));
  run("holdfast train job.toml --model-dir calm --set train.device=cpu");
  expect_same_weights("out", "calm");

  write_file(path("fault"), "");
  EXPECT_THAT(run(with_gpus("90,90,90") + "holdfast train job.toml --model-dir rest").output(),
              AllOf(HasSubstr("all-reduce among 2 workers"), HasSubstr("workers compute on 2 GPUs"),
                    HasSubstr("failed its trial")));
}

TEST_F(GpuJobs, AutoLeavesAGpuThatComputesWrongly) {
  EXPECT_THAT(run(with_gpus("90") + "EMULATED_WRONG_PRODUCTS=1 " + kTrain).output(),
              ContainsRegex("on the CPU, since GPU 0 .* failed its trial: its fp32 loss was"));
}

TEST_F(GpuJobs, AFailedGpuIsALostReplicaAndLeavesNoTrace) {
  Process& job = start(with_gpus("90") + kTrainForever + "--workers 2 --ps 1");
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
}  // namespace holdfast::jobs_test
