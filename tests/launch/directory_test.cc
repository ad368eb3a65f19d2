// A job writes only what is its own, and only while the model directory is.

#include <csignal>

#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::directory_test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLost = "the model directory out was removed, or taken by another job";

using Directory = JobTest;

TEST_F(Directory, ThatIsRemovedEndsEveryHostAndIsNotMadeAgain) {
  const TfCluster cluster({{"chief", 1}, {"worker", 1}, {"ps", 1}});
  const std::string train = kTrainForever + "--set checkpoint.every_steps=20";
  Process& chief = start(cluster.task("chief") + train);
  Process& worker = start(cluster.task("worker") + train);
  Process& server = start(cluster.task("ps") + train);
  await_progress();
  fs::rename(path("out"), path("gone"));
  EXPECT_EQ(chief.exit_status(), kFailed);
  EXPECT_THAT(chief.errors(), HasSubstr(kLost));
  for (Process* other : {&worker, &server}) {
    EXPECT_EQ(other->exit_status(), kFinished);
    EXPECT_THAT(other->output(), HasSubstr(kLost));
  }
  // A write that had begun may have made its folders.
  if (fs::exists(path("out"))) EXPECT_THAT(snapshot(), IsEmpty());
}

TEST_F(Directory, ThatIsTakenGetsNothingMoreFromAJobThatWakesUp) {
  Process& job = start(kTrainForever + "--workers 1 --set checkpoint.every_seconds=1000");
  await_progress();
  const auto sleepers = processes();
  job.signal(SIGTSTP);
  for (const auto& [pid, arguments] : sleepers) await_frozen(pid);
  fs::remove_all(path("out/control/leases"));
  run(kTrain);
  const auto before = snapshot();
  job.signal(SIGCONT);
  EXPECT_EQ(job.exit_status(), kFailed);
  EXPECT_THAT(job.errors(), HasSubstr(kLost));
  // The old job may have been stopped between its check and its write of one live file.
  for (const char* name : {"result.json", "export/model.safetensors", "events.jsonl"}) {
    EXPECT_EQ(snapshot().at(name), before.at(name)) << name;
  }
  EXPECT_THAT(checkpoints(), ElementsAre(kToySteps));
}

TEST_F(Directory, WithoutItsLeaseIsGivenUp) {
  Process& job = start(kTrainForever + "--workers 1");
  await_progress();
  fs::remove_all(path("out/control/leases"));
  EXPECT_EQ(job.exit_status(), kFailed);
  EXPECT_THAT(job.errors(), HasSubstr(kLost));
}

TEST_F(Directory, KeepsAPageThatTheUserPutThere) {
  run(kTrain + "--set train.max_steps=5");
  write_file(path("out/report.html"), "<h1>Mine</h1>");
  EXPECT_THAT(refusal_of(kTrain), HasSubstr("report.html is not from a job"));
  EXPECT_EQ(read_file(path("out/report.html")), "<h1>Mine</h1>");
}

TEST_F(Directory, GoesBackOnlyOnceThoughTheRunFails) {
  run(kTrain + "--set train.max_steps=5");
  fs::remove_all(path("out/export"));
  write_file(path("out/export"), "in the way");
  run(kTrain + "--from-step 0", kFailed);
  fs::remove(path("out/export"));
  EXPECT_THAT(run(kTrain + "--from-step 0").output(), HasSubstr("checkpoint of step 200"));
  expect_calm_weights();
}

TEST_F(Directory, HasNoOnnxFileOfOlderWeights) {
  run(kTrain + "--set train.max_steps=5");
  run("holdfast export out --format onnx");
  run("holdfast export out/export --format onnx");
  run(kTrain + "--set train.max_steps=5");
  EXPECT_TRUE(fs::exists(path("out/onnx/model.onnx")));
  EXPECT_THAT(run(kTrain).output(), HasSubstr("removed out/onnx/model.onnx"));
  EXPECT_FALSE(fs::exists(path("out/onnx/model.onnx")));
  EXPECT_FALSE(fs::exists(path("out/export/onnx/model.onnx")));
}

TEST_F(Directory, HoldsPicturesOnlyWhenTheJobAsks) {
  write_file(path("job.toml"), R"(
    [data]
    train = { image = "train-images.idx" }
    eval = { image = "eval-images.idx" }
    [features]
    image = { type = "number", shape = [8, 8], divide_by = 255 }
    [model]
    layers = [{ type = "flatten", name = "pixels" }, { type = "dense", units = 64 }]
    loss = { type = "mean_squared_error", target = "pixels" }
  )");
  const auto files_with_pictures = [&] {
    std::vector<std::string> names;
    for (const auto& [name, bytes] : snapshot()) {
      // How a PNG file begins, in base 64 and as it is.
      if (bytes.find("iVBORw0KGgo") != bytes.npos || bytes.find("\x89PNG") != bytes.npos) {
        names.push_back(name);
      }
    }
    return names;
  };
  run(kTrain + "--set train.max_steps=1");
  EXPECT_THAT(files_with_pictures(), IsEmpty());
  run(kTrain + "--set train.max_steps=2 --set eval.images=true");
  EXPECT_THAT(files_with_pictures(),
              AllOf(Contains("report.html"), Contains(StartsWith("tensorboard/eval"))));
  run(kTrain + "--set train.max_steps=3");
  EXPECT_THAT(files_with_pictures(), Not(Contains("report.html")));
}

}  // namespace
}  // namespace holdfast::directory_test
