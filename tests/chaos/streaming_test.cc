// Jobs on TFRecord and CSV files, from their start to their predictions.

#include <fmt/core.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/base/random.h"
#include "tests/support/idx.h"
#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"
#include "tests/support/tfrecord.h"

namespace holdfast::streaming_test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kJob = R"(seed = 3
[data]
train = "records"
holdout = 0.2
[features]
point = { type = "number", from = ["x", "y"], normalize = "standard", on_missing = "skip" }
side = { type = "class" }
key = { type = "passthrough" }
[model]
layers = [
  { type = "dense", units = 16, activation = "relu" },
  { type = "dropout", rate = 0.1 },
  { type = "dense", name = "logits", units = 2 },
]
loss = { type = "softmax_cross_entropy", target = "side" }
metrics = ["accuracy"]
[optimizer]
learning_rate = 0.01
[train]
batch_size = 30
slices = 4
max_steps = 200
)";

/// The same 1,200 points, sorted by their side, in TFRecord files and in a table. One in a hundred
/// lacks its y.
class Streaming : public JobTest {
 protected:
  Streaming() {
    write_file(path("job.toml"), kJob);
    RandomStream random(RandomKey(1));
    std::array<std::string, 3> files;
    std::string table = "key,x,y,side\n";
    for (int i = 0; i < 1200; ++i) {
      const auto x = static_cast<float>(1000 + (i < 600 ? -60 : 60) + random.below(100));
      const auto y = static_cast<float>(random.uniform());
      const std::string side = i < 600 ? "left" : "right";
      const bool has_y = i % 100 != 7;
      files.at(i / 400) +=
          framed(keyed("key", int_list({i})) + keyed("x", float_list({x})) +
                 (has_y ? keyed("y", float_list({y})) : "") + keyed("side", bytes_list({side})));
      table += fmt::format("{},{},{},{}\n", i, x, has_y ? fmt::format("{}", y) : "", side);
    }
    fs::create_directory(path("records"));
    write_file(path("records/a"), files[0]);
    write_file(path("records/b"), gzipped(files[1]));
    write_file(path("records/c"), files[2]);
    write_file(path("table.csv"), table);
  }

  /// Evaluates on a copy in `tests`, and skips no record, so that a calm run has no warning.
  void evaluate_on_own_files() {
    std::string job(kJob);
    job.replace(job.find("holdout = 0.2"), 13, "eval = 'tests'\nallow_leaks = true");
    write_file(path("job.toml"), job.replace(job.find(R"("skip")"), 6, "0.5"));
    fs::copy(path("records"), path("tests"));
  }

  /// Runs the job, in which nobody can open `file` once it has passed the checks.
  Process& run_with_hanging(const std::string& file, const std::string& options, int expected) {
    Gate start_gate = hold_back("worker 0");
    Process& job = start(kTrain + "--workers 1 " + options);
    start_gate.await_arrival();
    const Gate gate(path(file));
    start_gate.open();
    EXPECT_EQ(job.exit_status(), expected);
    return job;
  }

  std::vector<std::string> lines_from(const std::string& command) {
    std::istringstream text(run(command).output());
    std::vector<std::string> lines;
    for (std::string line; std::getline(text, line);) lines.push_back(line);
    return lines;
  }
};

TEST_F(Streaming, GivesTheSameBytesOnAnyWorkersAndFromEitherFormat) {
  // The same rows in other files have other places.
  std::string job(kJob);
  write_file(path("job.toml"),
             job.replace(job.find("holdout = 0.2"), 13, "holdout = { fraction = 0.2, key = 'x' }"));
  run(kTrain + "--workers 3 --ps 2");
  EXPECT_THAT(result().eval, Contains(testing::Pair("accuracy", testing::Gt(0.97))));
  expect_calm_weights();
  run("holdfast train job.toml --model-dir table --set data.train=table.csv");
  expect_same_weights("out", "table");
}

TEST_F(Streaming, AKilledWorkerLeavesNoTrace) {
  // Skipping records would bring a warning, and a calm run has none.
  const std::string settings = "--set features.point.on_missing=0.5 ";
  start(kTrainForever + settings + "--workers 2");
  await_training(2);
  disturb("worker 1", SIGKILL);
  run("holdfast stop out");
  expect_calm_weights_on_resuming(settings);
}

TEST_F(Streaming, ResumingNamesAFileThatIsNew) {
  run(kTrain);
  write_file(path("records/d"), read_file(path("records/a")) + read_file(path("records/c")));
  EXPECT_THAT(refusal_of(kTrain + "--set train.max_steps=300"), HasSubstr("records/d is new"));
}

TEST_F(Streaming, ResumesOnARenamedCopyWithTheSameHoldout) {
  const std::string settings = "--set features.point.on_missing=median ";
  run(kTrain + settings + "--set data.train=table.csv");
  fs::copy(path("table.csv"), path("copy.csv"));
  run(kTrain + settings + "--set data.train=copy.csv --set train.max_steps=300");
  expect_calm_weights(settings + "--set data.train=table.csv ");
}

TEST_F(Streaming, ARestartedWorkerRefusesAFileOfTheSameSize) {
  Process& job = start(kTrainForever + "--workers 1 --set data.train=table.csv");
  await_training(1);
  std::string table = read_file(path("table.csv"));
  write_file(path("table.csv"), table.replace(table.find("\n0,"), 3, "\n9,"));
  ::kill(pid_of("worker 0"), SIGKILL);
  EXPECT_EQ(job.exit_status(), 1);
  EXPECT_THAT(result().error, HasSubstr("table.csv has changed since the job started"));
}

TEST_F(Streaming, AHostThatComesBackKeepsToTheFilesOfTheRunningJob) {
  evaluate_on_own_files();
  const TfCluster cluster({{"chief", 1}, {"worker", 1}});
  Process& chief = start(cluster.task("chief") + kTrainForever);
  await_training(1);
  save(chief);
  fs::copy(path("records/a"), path("records/d"));
  fs::rename(path("tests"), path("moved"));
  Process& worker = start(cluster.task("worker") + kTrainForever);
  Process& evaluator = start(cluster.task("evaluator") + kTrainForever);
  await_training(2);
  await_state("evaluator 0", "running");
  stop({&chief, &worker, &evaluator});
  EXPECT_THAT(evaluator.errors(), ContainsRegex("warning: this host cannot evaluate.*tests/"));
  fs::remove(path("records/d"));
  fs::rename(path("moved"), path("tests"));
  expect_calm_weights_on_resuming();
}

TEST_F(Streaming, AHostWithOtherBytesAtTheSamePathIsRefused) {
  const std::string train = kTrainForever + "--ps 1 --set data.train=table.csv ";
  const TfCluster cluster({{"chief", 1}, {"worker", 1}});
  const Gate gate = hold_back("ps 0");
  start(cluster.task("chief") + train);
  await_workers(1);
  std::string table = read_file(path("table.csv"));
  write_file(path("table.csv"), table.replace(table.find("\n0,"), 3, "\n9,"));
  for (const std::string& host : {cluster.task("worker") + train, train + "--role worker"}) {
    EXPECT_THAT(refusal_of(host), HasSubstr("table.csv has changed"));
  }
}

TEST_F(Streaming, AFileThatHangsIsNamedInAWarningAndAtTheDeadline) {
  const Process& job = run_with_hanging("records/c", "--set cluster.wait_seconds=6", 143);
  EXPECT_THAT(job.errors(), ContainsRegex("warning: nothing has moved for 3[^\n]*worker 0[^\n]*"
                                          "reading [^\n]*records/c; the job stops at 6"));
  EXPECT_THAT(result().error, ContainsRegex("cluster.wait_seconds.*reading .*records/c"));
}

TEST_F(Streaming, AFileThatHangsTheChecksStopsThem) {
  const Gate gate(path("records/c"));
  EXPECT_THAT(run(kTrain + "--set cluster.wait_seconds=1", 143).errors(),
              ContainsRegex("cluster.wait_seconds.*reading .*records/c"));
}

TEST_F(Streaming, AnEvaluationThatOutlastsEveryRestartCostsOnlyTheScores) {
  evaluate_on_own_files();
  const Process& job =
      run_with_hanging("tests/c", "--set cluster.stuck_seconds=2 --set cluster.max_restarts=2", 0);
  EXPECT_THAT(job.errors(), ContainsRegex("reading [^\n]*tests/c[^\n]*the model is exported"));
  EXPECT_THAT(result().eval, IsEmpty());
  expect_calm_weights();
}

TEST_F(Streaming, TheTimeLimitEndsTheLastEvaluationToo) {
  evaluate_on_own_files();
  run(kTrain);
  const Process& job =
      run_with_hanging("tests/c",
                       "--set train.max_steps=1000000000 --set train.max_seconds=1 "
                       "--set train.on_max_seconds=finish --set cluster.timeout_seconds=3",
                       0);
  EXPECT_THAT(job.errors(), ContainsRegex("train.max_seconds ran out while [^\n]*evaluat"));
  expect_calm_weights();
}

TEST_F(Streaming, DamageInEvaluationCountsOverAllItsParts) {
  evaluate_on_own_files();
  std::string table = read_file(path("table.csv"));
  write_file(path("tests.csv"), table);
  for (const std::string_view row : {"\n10,", "\n600,", "\n1190,"}) {
    table.at(table.find(row) + row.size()) = '?';
  }
  Gate start_gate = hold_back("ps 0");
  Process& job = start(kTrain + "--set data.eval=tests.csv --set data.max_bad_records=2 " +
                       "--set eval.every_steps=200");
  start_gate.await_arrival();
  write_file(path("tests.csv"), table);
  start_gate.open();
  EXPECT_EQ(job.exit_status(), 0);
  EXPECT_THAT(job.errors(), ContainsRegex("step 200 was not evaluated[^\n]*more than 2 damaged"));
}

TEST_F(Streaming, TheBestModelIsScoredAgainOnOtherEvaluationData) {
  evaluate_on_own_files();
  const std::string train = kTrain + "--set eval.every_steps=1000 ";
  const std::string worse = "--set optimizer.learning_rate=30 ";
  run(train);
  fs::rename(path("tests"), path("moved"));
  EXPECT_THAT(run(train + worse + "--set data.eval=moved --set train.max_steps=202").output(),
              Not(HasSubstr("evaluated best/")));
  EXPECT_EQ(result().best.value().step, 200);
  EXPECT_THAT(run(train + worse + "--set data.eval=table.csv --set train.max_steps=204").output(),
              HasSubstr("evaluated best/ (step 200) again"));
  EXPECT_EQ(result().best.value().step, 200);
}

TEST_F(Streaming, CountsWhatItSkips) {
  std::string job(kJob);
  write_file(path("job.toml"), job.replace(job.find("holdout = 0.2"), 13, "max_bad_records = 1"));
  write_file(path("records/c"), read_file(path("records/c")) + "torn");
  run(kTrain + "--set train.epochs=2");
  EXPECT_EQ(result().examples, 2 * 1188);
  EXPECT_EQ(result().skipped, 2 * 13);
}

TEST_F(Streaming, FailsOnDamageThatTheSampleMissed) {
  // A sample has one of every two of these files, and each slice a few records.
  const std::string rest = keyed("y", float_list({0})) + keyed("key", int_list({0}));
  for (int i = 0; i < 1024; ++i) {
    const std::string side = keyed("side", bytes_list({i % 4 < 2 ? "left" : "right"}));
    fs::create_directories(path("many"));
    write_file(path(fmt::format("many/{:04}", i)),
               framed(keyed("x", float_list({static_cast<float>(i)})) + rest + side) +
                   (i % 32 < 2 ? "torn" : ""));
  }
  run(kTrain + "--set data.train=many --set data.max_bad_records=40", 1);
  EXPECT_THAT(result().error, ContainsRegex("more than 40 damaged records.*many/[0-9]+, offset"));
}

TEST_F(Streaming, PredictsFromTheExportAlone) {
  run(kTrain);
  fs::create_directory(path("model"));
  fs::rename(path("out/export"), path("model/export"));
  const std::vector<std::string> all = lines_from("holdfast predict model --data records");
  ASSERT_EQ(all.size(), 1200);
  EXPECT_EQ(Json::parse(all[7]).at("class"), nullptr);
  const Json last = Json::parse(all.back());
  EXPECT_EQ(last.at("key"), 1199);
  EXPECT_EQ(last.at("class"), "right");
  EXPECT_GT(last.at("probabilities").at("right"), 0.5);
  EXPECT_EQ(last.at("logits").size(), 2);

  write_file(path("new.csv"), "y,x,key\n0.5,950,=1+1\n0.5,1150,\"a \"\"b\"\"\"\n");
  EXPECT_THAT(
      lines_from("holdfast predict model --data new.csv --format csv"),
      ElementsAre(
          R"("key","class","probabilities_left","probabilities_right","logits_0","logits_1")",
          StartsWith(R"("'=1+1","left",)"), StartsWith(R"("a ""b""","right",)")));
  EXPECT_THAT(refusal_of("holdfast evaluate model --data new.csv"), HasSubstr(R"(column "side")"));
  EXPECT_EQ(
      Json::parse(run("holdfast evaluate model --json --data table.csv").output()).at("examples"),
      1188);
}

TEST_F(Streaming, AHoldoutServesEvaluationsDuringTraining) {
  run(kTrain + "--set eval.every_steps=50 --set eval.patience=9");
  EXPECT_EQ(count_events("evaluation"), 5);
  EXPECT_TRUE(result().best.has_value());
}

}  // namespace
}  // namespace holdfast::streaming_test
