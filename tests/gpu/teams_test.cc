// The workers of a host add their gradients before they push. Two can add in one order only, so
// their bytes must be those of a worker alone.

#include <csignal>

#include "tests/gpu/gpu_jobs.h"

namespace holdfast {
namespace {

/// The toy's own five would not divide evenly.
const std::string kFourSlices = "--set train.slices=4 ";
const std::string kTrainOnFour = kTrainForever + kFourSlices + "--set cluster.transport=tcp ";

class Teams : public GpuJobs {
 protected:
  std::size_t count_in_log(std::string_view worker, std::string_view words) const {
    const std::string log = log_of(worker);
    std::size_t count = 0;
    for (std::size_t at = 0; (at = log.find(words, at)) != std::string::npos; ++at) ++count;
    return count;
  }
  std::size_t teams_of(std::string_view worker) const { return count_in_log(worker, "a team of"); }

  Process& start_with_team(std::string_view gpus, std::size_t workers,
                           const std::string& settings = "") {
    Process& job = start(fmt::format("{}{}--workers {} --ps 2 {}", with_gpus(gpus), kTrainOnFour,
                                     workers, settings));
    await_training(workers);
    await_new_team(0);
    return job;
  }

  void await_new_team(std::size_t earlier) const {
    await("a team", [&] { return teams_of("worker-0") > earlier; });
    std::size_t lone_pushes = 0;
    Step since = status().step;
    await("50 steps in a row on its sums", [&] {
      const Step step = status().step;
      const std::size_t now = count_in_log("worker-0", "pushes alone");
      if (std::exchange(lone_pushes, now) != now) since = step;
      return step > since + 50;
    });
  }

  /// Stops the job, and returns whether its weights are those of one worker alone.
  bool has_lone_weights(Process& job) {
    stop({&job});
    const std::string rest =
        fmt::format("{}--workers 1 --set train.max_steps={}", kFourSlices, result().steps + 1);
    run(with_gpus("90") + kTrain + rest);
    run(with_gpus("90") + "holdfast train job.toml --model-dir calm " + rest);
    return read_file(path("out/export/model.safetensors")) ==
           read_file(path("calm/export/model.safetensors"));
  }
};

TEST_F(Teams, FourWorkersTrainOnNcclsSum) {
  Process& job = start_with_team("90,90,90,90", 4);
  EXPECT_THAT(log_of("worker-3"), HasSubstr("team of worker 0, worker 1, worker 2, worker 3"));
  EXPECT_FALSE(has_lone_weights(job));
}

TEST_F(Teams, OutliveTheirMembersAndEveryOtherReplica) {
  Process& job = start_with_team("90,90", 2, "--set cluster.ps_copies=2");
  for (const char* victim : {"worker 1", "worker 0", "master"}) {
    const std::size_t teams = teams_of("worker-0");
    disturb(victim, SIGKILL);
    await_new_team(teams);
  }
  disturb("ps 1", SIGKILL);
  EXPECT_TRUE(has_lone_weights(job));
}

TEST_F(Teams, AFrozenMemberIsTheOneToBlame) {
  Process& job = start_with_team("90,90", 2);
  disturb("worker 1", SIGSTOP);
  EXPECT_EQ(count_events("recovery", "worker 0"), 0);
  EXPECT_TRUE(has_lone_weights(job));
}

TEST_F(Teams, AFailedOneIsReplaced) {
  Process& job = start_with_team("90,90", 2);
  const std::size_t teams = teams_of("worker-0");
  write_file(path("nccl-fault"), "");
  await_new_team(teams);
  EXPECT_THAT(log_of("worker-0") + log_of("worker-1"), HasSubstr("team has failed: NCCL failed"));
  EXPECT_TRUE(has_lone_weights(job));
}

TEST_F(Teams, AreGivenUpWhereNcclKeepsFailing) {
  write_file(path("no-nccl"), "");
  Process& job = start(with_gpus("90,90") + kTrainOnFour + "--workers 2");
  await_training(2);
  await("a warning", [&] {
    return read_file(path("out/events.jsonl")).find("NCCL keeps failing") != std::string::npos;
  });
  await_progress();
  EXPECT_TRUE(has_lone_weights(job));
}

TEST_F(Teams, AreNotFormedOverSharedMemoryOrIfTurnedOff) {
  for (const std::string& train :
       {kTrainForever + kFourSlices, kTrainOnFour + "--set cluster.nccl=false "}) {
    for (const char* folder : {"out", "calm"}) std::filesystem::remove_all(path(folder));
    Process& job = start(with_gpus("90,90,90,90") + train + "--workers 4");
    await_training(4);
    const Step began = status().step;
    await("some steps", [&] { return status().step > began + 200; });
    EXPECT_EQ(teams_of("worker-0"), 0) << train;
    EXPECT_TRUE(has_lone_weights(job)) << train;
  }
}

}  // namespace
}  // namespace holdfast
