// check, status and evaluate, and the files that other programs read.

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/job_test.h"

namespace holdfast::commands_test {
namespace {

using Json = nlohmann::json;

class Commands : public JobTest {
 protected:
  Json json_from(const std::string& command) { return Json::parse(run(command).output()); }
  Json status_json() { return json_from("holdfast status out --json"); }
};

TEST_F(Commands, CheckDescribesTheJobAndWritesNothing) {
  EXPECT_THAT(run("holdfast check job.toml --set train.batch_size=64 --model-dir out").output(),
              AllOf(ContainsRegex("hidden +dense +.96. +6,240\n"),
                    HasSubstr("6,628 parameters, 1,003 examples, batches of 64 in 5 slices"),
                    HasSubstr("job.toml is ready to train")));
  EXPECT_FALSE(std::filesystem::exists(path("out")));
}

TEST_F(Commands, CheckSaysWhetherTheJobCanResume) {
  run(kTrain + "--set train.max_steps=50");
  const std::string check = "holdfast check job.toml --model-dir out ";
  EXPECT_THAT(run(check).output(), HasSubstr("it would start from step 50"));
  EXPECT_THAT(refusal_of(check + "--set seed=4"), HasSubstr("seed"));
}

TEST_F(Commands, StatusOfARunningAndThenDeadJob) {
  start(kTrainForever + "--workers 2");
  await_training(2);
  const Json running = status_json();
  EXPECT_EQ(running["state"], "running");
  EXPECT_GT(running["step"], 0);
  EXPECT_TRUE(running.contains("stale_seconds"));
  std::vector<std::string> names;
  for (const Json& replica : running["replicas"]) {
    names.push_back(
        fmt::format("{} {}", replica["role"].get<std::string>(), replica["index"].get<int>()));
    EXPECT_EQ(replica["pid"], pid_of(names.back()));
    EXPECT_EQ(replica["host"], "127.0.0.1");
    EXPECT_EQ(replica["state"], "running");
  }
  EXPECT_THAT(names, ElementsAre("master 0", "ps 0", "worker 0", "worker 1"));
  EXPECT_THAT(run("holdfast status out").output(),
              AllOf(StartsWith("running     training\n"), ContainsRegex("worker 1 +running +2 ")));

  kill_everything();
  const Json dead = status_json();
  EXPECT_EQ(dead["state"], "dead");
  EXPECT_GE(dead["step"], running["step"]);
  for (const Json& replica : dead["replicas"]) {
    EXPECT_EQ(replica["state"], "ended");
    EXPECT_EQ(replica["pid"], 0);
  }
  EXPECT_THAT(run("holdfast status out").output(), HasSubstr("the same command resumes it"));
}

TEST_F(Commands, StatusIsStaleWhileTheMasterIsFrozen) {
  Process& job = start(kTrainForever + "--workers 1 --cluster.timeout_seconds=600");
  await_training(1);
  const pid_t master = pid_of("master");
  freeze(master);
  await("a stale status", [&] { return status_json()["stale_seconds"].is_number(); });
  EXPECT_THAT(run("holdfast status out").output(),
              ContainsRegex("^running [^\n]*\nwarning +this status is stale, from [0-9.]+ s ago"));
  ::kill(master, SIGCONT);
  await("a fresh status", [&] { return status_json()["stale_seconds"].is_null(); });
  stop({&job});
}

TEST_F(Commands, StatusSaysWhatAJobWaitsFor) {
  const Gate gate = hold_back("ps 0");
  start(kTrain + "--workers 1");
  await_workers(1);
  EXPECT_EQ(status_json()["activity"], "waiting for a parameter server to join");
}

TEST_F(Commands, StatusOfAFinishedAndOfAFailedJob) {
  run(kTrain);
  EXPECT_EQ(status_json()["state"], "finished");
  EXPECT_EQ(status_json()["step"], kToySteps);
  run(kTrain + "--set train.max_steps=400 --set optimizer.learning_rate=1e30", 1);
  EXPECT_THAT(run("holdfast status out").output(), ContainsRegex("^failed +the .*not finite"));
}

TEST_F(Commands, TheResultAndTheEventsTellTheJobsStory) {
  run_with_fault(kTrainLong + "--workers 1", 1, "worker 0");
  const Json result = Json::parse(read_file(path("out/result.json")));
  EXPECT_EQ(result["status"], "finished");
  EXPECT_EQ(result.at("error"), nullptr);
  EXPECT_EQ(result["steps"], kLongSteps);
  EXPECT_EQ(result["examples"], (44 * 1003) + (4 * 32));
  EXPECT_EQ(result["skipped"], 0);
  EXPECT_FALSE(result.contains("boxes_without_area"));
  EXPECT_GT(result["examples_per_second"], 0);
  EXPECT_GT(result["eval"]["accuracy"], 0.95);
  EXPECT_TRUE(result.contains("resumable") && result.contains("best"));
  const Json& recovery = result["recoveries"].at(0);
  EXPECT_EQ(recovery["role"], "worker");
  EXPECT_EQ(recovery["index"], 0);
  EXPECT_EQ(recovery["cause"], "was killed by signal 9");
  EXPECT_GT(recovery["paused_seconds"], 0);
  EXPECT_EQ(recovery["steps_replayed"], 0);

  std::vector<std::string> events;
  std::istringstream lines(read_file(path("out/events.jsonl")));
  for (std::string line; std::getline(lines, line);) {
    const Json event = Json::parse(line);
    EXPECT_TRUE(event.at("time").is_number());
    events.push_back(event.at("event"));
  }
  EXPECT_THAT(events, IsSupersetOf({"first_step", "checkpoint", "recovery", "export"}));
  EXPECT_EQ(events.front(), "started");
  EXPECT_EQ(events.back(), "finished");
  for (const char* log : {"master-0.log", "ps-0.log", "worker-0.log"}) {
    EXPECT_THAT(read_file(path("out/logs") / log), HasSubstr("has started"));
  }
}

TEST_F(Commands, EvaluateAgreesWithTheJobAndSaysWhichWeightsItTook) {
  run(kTrain + "--set train.max_steps=5");
  const Scores early = result().eval;
  run(kTrain);
  for (const auto& [weights, scores] :
       {std::pair("final", result().eval), std::pair("step-5", early)}) {
    const Json json = json_from(fmt::format("holdfast evaluate out --json --weights {}", weights));
    EXPECT_EQ(json["weights"], weights);
    EXPECT_EQ(json["examples"], 200);
    ASSERT_EQ(scores.size(), 2);
    for (const auto& [metric, value] : scores) EXPECT_EQ(json[metric], value) << metric;
  }
  EXPECT_THAT(run("holdfast evaluate out").output(),
              ContainsRegex("the final weights, out/export/model.safetensors\n200 examples: loss"));
}

TEST_F(Commands, EvaluateNeedsOnlyTheExportAndTakesOtherData) {
  run(kTrain);
  std::filesystem::create_directory(path("model"));
  std::filesystem::rename(path("out/export"), path("model/export"));
  EXPECT_THAT(refusal_of("holdfast evaluate model"),
              HasSubstr("give --data image=FILE --data label=FILE"));
  EXPECT_EQ(json_from("holdfast evaluate model --json --data image=train-images.idx "
                      "--data label=train-labels.idx")["examples"],
            1003);
}

TEST_F(Commands, EvaluateRefusesWeightsThatAreNotThereOrNotWhole) {
  run(kTrain);
  EXPECT_THAT(refusal_of("holdfast evaluate out --weights step-7"), HasSubstr("can take step-200"));
  std::filesystem::resize_file(path("out/export/model.safetensors"), 1000);
  EXPECT_THAT(refusal_of("holdfast evaluate out"), HasSubstr("model.safetensors"));
  std::filesystem::remove_all(path("out/export"));
  EXPECT_THAT(refusal_of("holdfast evaluate out"), HasSubstr("can take step-200"));
}

}  // namespace
}  // namespace holdfast::commands_test
