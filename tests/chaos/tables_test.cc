// Jobs whose tables admit, expire and are saved in chains.

#include <fmt/core.h>

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>

#include "checkpoint/manifest.h"
#include "core/base/random.h"
#include "core/storage/file_names.h"
#include "core/storage/local_store.h"
#include "tests/support/job_test.h"

namespace holdfast::tables_test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kJob = R"(seed = 3
[data]
train = "day-1.csv"
eval = "later.csv"
[features]
size = { type = "number", normalize = "standard" }
ids = { type = "id", from = ["user", "item"] }
pair = { type = "id", cross = ["user", "item"] }
clicked = { type = "class", count = 2 }
[model]
layers = [
  { type = "embedding", name = "vectors", input = "ids", dim = 5, min_count = 2, expire_after_steps = 150 },
  { type = "flatten", name = "flat" },
  { type = "concat", input = ["flat", "size"] },
  { type = "dense", name = "hidden", units = 16, activation = "relu" },
  { type = "dense", name = "deep", units = 1 },
  { type = "linear", name = "wide", input = ["ids", "pair"], optimizer = { type = "ftrl", learning_rate = 0.1 } },
  { type = "add", input = ["wide", "deep"] },
]
loss = { type = "sigmoid_cross_entropy", target = "clicked" }
metrics = ["auc"]
[optimizer]
learning_rate = 0.01
[train]
batch_size = 30
slices = 5
max_steps = 200
[checkpoint]
every_steps = 25
max_chain = 3
)";

/// Some users and items are common, and most are rare. Each leans to clicks or away from them.
std::string clicks(std::uint64_t day, int rows) {
  RandomStream random{RandomKey(day)};
  std::string table = "user,item,size,clicked\n";
  for (int row = 0; row < rows; ++row) {
    const std::uint64_t user = random.below(1 + random.below(400));
    const std::uint64_t item = random.below(1 + random.below(60));
    const double leaning = RandomKey(7).uniform(user) + RandomKey(8).uniform(item);
    table += fmt::format("u{},{},{},{}\n", user, item, day + random.below(10),
                         leaning + (0.3 * random.uniform()) > 1.15 ? 1 : 0);
  }
  return table;
}

class Tables : public JobTest {
 protected:
  Tables() {
    write_file(path("job.toml"), kJob);
    write_file(path("day-1.csv"), clicks(1, 3000));
    write_file(path("day-2.csv"), clicks(2, 3000));
    write_file(path("later.csv"), clicks(3, 2000));
  }

  double score_of(const std::string& arguments, const char* name = "auc") {
    return Json::parse(run("holdfast evaluate --json " + arguments).output()).at(name);
  }
};

TEST_F(Tables, AreTheSameWithAnyCluster) {
  run(kTrain + "--workers 3 --ps 4");
  expect_calm_weights();
  run("holdfast train job.toml --model-dir tcp --workers 2 --ps 2 --set cluster.transport=tcp "
      "--set cluster.ps_copies=2");
  expect_same_weights("out", "tcp");
  EXPECT_GT(score_of("out"), 0.9);
  EXPECT_EQ(score_of("out"), score_of("out --weights step-200"));
}

TEST_F(Tables, OutliveEveryRoleAndResumeOnOtherServers) {
  Process& job = start(kTrainForever + "--workers 2 --ps 2");
  await_training(2);
  for (const char* victim : {"worker 1", "ps 1", "master", "ps 0"}) disturb(victim, SIGKILL);
  stop({&job});
  expect_calm_weights_on_resuming("--ps 3");
}

TEST_F(Tables, StayOnServersWhileTheRestIsAllReduced) {
  EXPECT_THAT(refusal_of(kTrain + "--ps 0"), HasSubstr("the table of the layer vectors"));
  const std::string allreduce = "--set train.strategy=allreduce ";
  run(kTrain + allreduce + "--workers 3 --ps 2");
  expect_calm_weights();

  Process& job = start("mpirun -np 2 " + kTrainForever + allreduce + "--ps 2");
  await_training(2);
  for (const char* victim : {"worker 0", "ps 1"}) disturb(victim, SIGKILL);
  stop({&job});
  expect_calm_weights_on_resuming();
}

TEST_F(Tables, LoseNoStepWithTwoCopies) {
  Process& job = start(kTrainForever + "--workers 2 --ps 2 --set cluster.ps_copies=2");
  await_training(2);
  for (const char* victim : {"ps 0", "ps 1"}) {
    await("a second copy", [&] { return status().copies == 2; });
    disturb(victim, SIGKILL);
  }
  stop({&job});
  EXPECT_EQ(recovery_of("ps 0").steps_replayed, 0);
  expect_calm_weights_on_resuming();
}

TEST_F(Tables, AreSavedOnlyWhereTheyChanged) {
  run(kTrain + "--set checkpoint.every_steps=195 --set checkpoint.keep=1");
  const Manifest manifest = read_manifest(LocalStore(path("out")), 200);
  ASSERT_EQ(manifest.rows.size(), 2);
  EXPECT_LT(5 * manifest.rows[1].files[1].bytes, manifest.rows[0].files[1].bytes);
  EXPECT_THAT(checkpoints(), ElementsAre(200));
  EXPECT_THAT(run("holdfast inspect out").output(),
              AllOf(HasSubstr("all rows at step 195"), HasSubstr("changes up to step 200")));
}

TEST_F(Tables, EndTheJobAtTheMemoryLimitWithItsWorkSaved) {
  write_file(path("day-1.csv"), clicks(1, 60'000));
  const std::string command = kTrainForever + "--workers 2 --set cluster.ps_memory_gb=0.0004";
  EXPECT_THAT(run(command, kFailed).errors(),
              ContainsRegex("ps 0 on .* has reached its memory limit of 400.0 kB for tables"));
  EXPECT_TRUE(result().resumable);
  EXPECT_THAT(run(command, kFailed).errors(), HasSubstr("has reached its memory limit"));
  expect_calm_weights_on_resuming();
}

TEST_F(Tables, GetNoRowsFromPredictionWhichNeedsOnlyTheExport) {
  run(kTrain);
  fs::copy(path("out/export"), path("model"));
  write_file(path("new.csv"), "user,item,size\nnobody,nothing,3\nno one,naught,3\nu0,0,3\n");
  const std::string lines = run("holdfast predict model --data new.csv").output();
  EXPECT_EQ(lines, run("holdfast predict out --weights step-200 --data new.csv").output());
  const std::string unknown = lines.substr(0, lines.find('\n') + 1);
  EXPECT_THAT(lines, AllOf(StartsWith(unknown + unknown), Not(testing::EndsWith(unknown))));
}

// Whole batches in the order of the files, so that two days are the very steps of one long run.
const std::string kInOrder =
    "holdfast train job.toml --set data.shuffle=false --set train.slices=1 --set train.epochs=1 "
    "--set features.size.normalize=none ";

TEST_F(Tables, TwoChainedDaysAreOneRunOverBoth) {
  run(kInOrder + "--model-dir one --ps 2");
  run(kInOrder + "--model-dir two --ps 3 --set data.train=day-2.csv --set init.from=one");
  const std::string second = read_file(path("day-2.csv"));
  write_file(path("both.csv"), read_file(path("day-1.csv")) + second.substr(second.find('\n') + 1));
  run(kInOrder + "--model-dir both --set data.train=both.csv");
  EXPECT_TRUE(read_file(path("two") / kWeightsFile) == read_file(path("both") / kWeightsFile));
}

TEST_F(Tables, AChainedDayKeepsTheStatisticsAndResumesWithoutTheDayBefore) {
  run("holdfast train job.toml --model-dir one");
  const std::string day = "--set data.train=day-2.csv ";
  run("holdfast train job.toml --model-dir calm --set init.from=one " + day);
  run(kTrain + day + "--set init.from=one --set train.max_steps=70");
  const auto statistics = [&](const char* dir) {
    return Json::parse(read_file(path(dir) / kModelFile)).at("features").at("size");
  };
  EXPECT_EQ(statistics("out"), statistics("one"));
  EXPECT_THAT(refusal_of(kTrain + day + "--set init.from=calm"), HasSubstr("began from"));

  fs::remove_all(path("one"));
  run(kTrain + day);
  expect_same_weights("out", "calm");
}

TEST_F(Tables, WeightsAloneAreTakenWhereTheyFit) {
  run("holdfast train job.toml --model-dir one");
  const std::string wider = kTrain + "--set model.layers.hidden.units=20 --set train.max_steps=1 ";
  EXPECT_THAT(refusal_of(wider + "--set init.from=one"),
              AllOf(HasSubstr("hidden.bias has shape [16] there, and [20] here"),
                    HasSubstr("init.restore = \"weights\"")));
  EXPECT_THAT(refusal_of(wider + "--set init.from=one/export --set init.restore=all"),
              HasSubstr("holds weights alone"));
  EXPECT_THAT(refusal_of(wider + "--set init.from=nowhere"),
              HasSubstr("nowhere holds no checkpoint"));
  EXPECT_THAT(refusal_of(kTrain + "--set init.from=one --set optimizer.type=adagrad"),
              HasSubstr("had another kind of optimizer"));
  EXPECT_THAT(run(wider + "--set init.from=one --set init.restore=weights").output(),
              AllOf(HasSubstr("the weights of 4 tensors"), HasSubstr("not taken: deep.kernel")));

  run("holdfast train job.toml --model-dir same --set init.from=one/export --set train.max_steps=1 "
      "--set optimizer.learning_rate=1e-6");
  EXPECT_NEAR(score_of("same", "loss"), score_of("one", "loss"), 0.005);
}

TEST_F(Tables, ADonorIsReadAnewAndRefusedBeforeAnythingIsLost) {
  run("holdfast train job.toml --model-dir one");
  const std::string good = read_file(path("one") / kWeightsFile);
  write_file(path("x.safetensors"), good.substr(0, good.size() - 4) + "\xff\xff\xff\x7f");
  const std::string from = "--set init.from=x.safetensors ";
  for (const std::string& command : {kTrain, std::string("holdfast check job.toml ")}) {
    EXPECT_THAT(refusal_of(command + from),
                ContainsRegex("^holdfast: init.from: .* wide.rows is not finite"));
  }
  write_file(path("x.safetensors"), good);
  run(kTrain + from);

  fs::remove(path("x.safetensors"));
  const std::vector<Step> before = checkpoints();
  EXPECT_THAT(refusal_of(kTrain + "--from-step 0"), HasSubstr("x.safetensors is missing"));
  EXPECT_EQ(checkpoints(), before);
}

TEST_F(Tables, AChainThatProvesDamagedIsNotExtended) {
  // Many rows, of which few change, so that the chain would go on for long.
  write_file(path("day-1.csv"), clicks(1, 60'000));
  write_file(path("day-2.csv"), clicks(2, 5));
  run("holdfast train job.toml --model-dir one --set train.batch_size=300");
  Process& job =
      start(kTrainForever +
            "--set init.from=one --set data.train=day-2.csv --set eval.every_seconds=0.2 "
            "--set checkpoint.every_steps=1000000 --set checkpoint.max_chain=1000");
  await("an evaluation", [&] { return count_events("evaluation") > 0; });
  const LocalStore store(path("out"));
  const RowFileSet base = read_manifest(store, checkpoints().back()).rows.front();
  std::fstream(path("out") / row_file_path(base.files.back().name)) << "garbage";
  job.await_text("does not match its checksum");

  const std::size_t evaluations = count_events("evaluation");
  await("a sound checkpoint", [&] { return count_events("evaluation") > evaluations; });
  stop({&job});
  EXPECT_LT(count_events("warning"), 5);
  EXPECT_GT(read_manifest(store, result().steps).rows.front().step, base.step);
}

}  // namespace
}  // namespace holdfast::tables_test
