// Jobs with data.follow, in real processes.

#include <fmt/core.h>

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "checkpoint/manifest.h"
#include "core/base/random.h"
#include "core/storage/local_store.h"
#include "tests/support/job_test.h"

namespace holdfast::jobs_test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kJob = R"(seed = 3
[data]
train = "in"
follow = true
settle_seconds = 0.05
[features]
size = { type = "number", normalize = "standard" }
ids = { type = "id", from = ["user", "item"] }
clicked = { type = "class", count = 2 }
[model]
layers = [
  { type = "embedding", name = "vectors", input = "ids", dim = 4, min_count = 2, expire_after_steps = 40 },
  { type = "flatten", name = "flat" },
  { type = "concat", input = ["flat", "size"] },
  { type = "dense", name = "deep", units = 1 },
  { type = "linear", name = "wide", input = "ids" },
  { type = "add", input = ["wide", "deep"] },
]
loss = { type = "sigmoid_cross_entropy", target = "clicked" }
metrics = ["auc"]
[optimizer]
learning_rate = 0.02
[train]
batch_size = 30
slices = 3
)";

constexpr int kRows = 200;

/// Sizes rise from day to day, so what is learnt of them shows which days it is from.
std::string day(int number) {
  RandomStream random{RandomKey(number)};
  std::string table = "user,item,size,clicked\n";
  for (int row = 0; row < kRows; ++row) {
    const std::uint64_t item = random.below(30);
    table += fmt::format("u{},{},{},{}\n", random.below(100 + (10 * number)), item,
                         number + random.below(10),
                         RandomKey(8).uniform(item) + (0.4 * random.uniform()) > 0.7 ? 1 : 0);
  }
  return table;
}

std::string until(int segments) { return fmt::format("--set train.max_segments={} ", segments); }

class Following : public JobTest {
 protected:
  Following() {
    write_file(path("job.toml"), kJob);
    fs::create_directory(path("in"));
  }

  fs::path file_of(int number) const { return path(fmt::format("in/day-{}.csv", number)); }

  void deliver(int number) const {
    write_file(path("in/.unfinished"), day(number));
    fs::rename(path("in/.unfinished"), file_of(number));
  }

  void await_saved(std::size_t segments) const {
    await("a segment to be saved", [&] { return count_events("segment_saved") >= segments; });
  }

  /// The export must be that of a job which had these days from the start, in this order.
  void expect_model_of(const std::vector<int>& days, const std::string& settings = "") {
    fs::create_directory(path("all"));
    for (std::size_t place = 0; place < days.size(); ++place)
      write_file(path(fmt::format("all/{}.csv", place)), day(days[place]));
    run("holdfast train job.toml --model-dir calm --workers 1 --set data.train=all " +
        until(static_cast<int>(days.size())) + settings);
    expect_same_weights("out", "calm");
    EXPECT_EQ(result().examples, days.size() * kRows);
  }

  std::vector<Json> scores() const {
    std::vector<Json> events;
    std::istringstream lines(read_file(path("out/events.jsonl")));
    for (std::string line; std::getline(lines, line);) {
      if (Json event = Json::parse(line); event.at("event") == "segment")
        events.push_back(std::move(event));
    }
    return events;
  }
};

TEST_F(Following, TakesEachFileOnceInTheOrderOfArrivalThoughOldOnesAreDeleted) {
  Process& job = start(kTrain + until(4) + "--workers 2 --ps 2");
  job.await_text("waiting for the first segment");
  const std::vector days{5, 7, 2, 6};
  for (std::size_t place = 0; place < days.size(); ++place) {
    deliver(days[place]);
    await_saved(place + 1);
    fs::remove(file_of(days[place]));
  }
  EXPECT_EQ(job.exit_status(), 0);
  EXPECT_EQ(job.errors(), "");
  expect_model_of(days);
}

TEST_F(Following, OutlivesEveryRoleAndResumesWithoutItsOldFiles) {
  deliver(1);
  Process& job = start(kTrain + "--workers 2 --ps 2");
  int delivered = 1;
  for (const char* victim : {"worker 0", "ps 1", "master"}) {
    await("the job to catch up", [&] {
      return count_events("segment_saved") > 0 &&
             status().epoch == static_cast<std::uint64_t>(delivered);
    });
    const pid_t pid = pid_of(victim);
    deliver(++delivered);
    ::kill(pid, SIGKILL);
  }
  await("the last segment to be saved",
        [&] { return status().backlog && status().backlog->last_saved == file_of(delivered); });
  stop({&job});
  for (int number = 1; number < delivered; ++number) fs::remove(file_of(number));
  fs::rename(path("in"), path("moved"));
  write_file(path("moved/day-5.csv"), day(5));
  run(kTrain + until(5) + "--ps 3 --set data.train=moved");
  expect_model_of({1, 2, 3, 4, 5});
}

TEST_F(Following, ScoresEachSegmentAsTheCheckpointBeforeItWould) {
  for (int number = 1; number <= 4; ++number) deliver(number);
  run(kTrain + until(4) + "--ps 2 --set checkpoint.keep=9");
  const std::vector<Json> events = scores();
  ASSERT_EQ(events.size(), 4);
  EXPECT_EQ(events[0].at("step"), 0);
  for (const Json& event : std::span(events).subspan(1)) {
    const Json again = Json::parse(
        run(fmt::format("holdfast evaluate out --json --weights step-{} --data {}",
                        event.at("step").get<Step>(), event.at("name").get<std::string>()))
            .output());
    EXPECT_EQ(event.at("examples"), kRows);
    EXPECT_NEAR(event.at("loss"), again.at("loss"), 1e-6);
  }
  EXPECT_GT(events[3].at("auc"), 0.8);
  EXPECT_THAT(read_file(path("out/logs/worker-0.log")),
              Not(HasSubstr("reads the rows from the checkpoint")));
}

TEST_F(Following, WaitsForAFileToBeClosed) {
  deliver(1);
  std::optional<std::ofstream> writer(file_of(2));
  const std::string text = day(2);
  const std::size_t half = text.find('\n', text.size() / 2) + 1;
  *writer << text.substr(0, half) << std::flush;
  Process& job = start(kTrain + until(3));
  await_saved(1);
  await("the open file to be named",
        [&] { return status().activity.ends_with("day-2.csv is still being written"); });
  deliver(3);
  await_saved(2);
  *writer << text.substr(half);
  writer.reset();
  EXPECT_EQ(job.exit_status(), 0);
  expect_model_of({1, 3, 2});
}

TEST_F(Following, NamesABadSegmentAndGoesOnOnceThatIsMended) {
  deliver(1);
  write_file(file_of(2), "user,item,size,clicked\n");
  write_file(file_of(3), day(3) + "u1,2,large,1\n");
  const std::string train = kTrain + until(2) + "--set cluster.timeout_seconds=3 ";
  const Process& failed = run(train, 1);
  EXPECT_THAT(failed.output(), HasSubstr("day-2.csv, which has no example"));
  EXPECT_THAT(result().error,
              AllOf(HasSubstr("day-3.csv"), HasSubstr("large"), HasSubstr("mend or remove")));
  deliver(3);
  run(train);
  expect_model_of({1, 3});
}

TEST_F(Following, WarnsOfAFileThatGrowsAfterItWasTrainedOn) {
  deliver(1);
  Process& job = start(kTrain + until(2));
  await_saved(1);
  std::ofstream(file_of(1), std::ios::app) << "u1,2,3,1\n";
  job.await_text("day-1.csv has changed after it was trained on");
  deliver(2);
  EXPECT_EQ(job.exit_status(), 0);
  expect_model_of({1, 2});
}

TEST_F(Following, DoesNotTrainAgainOnWhatIsRenamedLinkedOrCompressed) {
  for (int number = 1; number <= 3; ++number) deliver(number);
  run(kTrain + until(3));
  fs::rename(file_of(1), path("in/done-1.csv"));
  fs::create_symlink(file_of(2), path("in/latest.csv"));
  run("gzip in/day-3.csv");
  deliver(4);
  EXPECT_EQ(run(kTrain + until(4)).errors(), "");
  expect_model_of({1, 2, 3, 4});
}

TEST_F(Following, TakesTheRemedyForALaterSegmentOnResuming) {
  deliver(1);
  run(kTrain + until(1));
  write_file(file_of(2), day(2) + "u1,2,unknown,1\n");
  run(kTrain + until(2) + "--set data.missing=unknown --set features.size.on_missing=skip");
  EXPECT_EQ(result().examples, 2 * kRows);
  EXPECT_EQ(result().skipped, 1);
}

TEST_F(Following, ReadsLaterSegmentsByTheDecimalMarkOfTheFirst) {
  write_file(file_of(1), "user;item;size;clicked\na;1;0,5;1\nb;2;1,5;0\nc;1;2,25;0\n");
  write_file(file_of(2), "user;item;size;clicked\na;1;1,250;1\n");
  run(kTrain + until(2));
  EXPECT_EQ(result().examples, 4);
}

TEST_F(Following, IsNotWarmStartedByAModelThatHasSeenItsSegments) {
  deliver(1);
  run(kTrain + until(1));
  run("holdfast train job.toml --model-dir plain --set 'data={train=\"in\"}'");
  const std::string train = "holdfast train job.toml --model-dir next " + until(1);
  for (const char* source : {"out", "plain"}) {
    EXPECT_THAT(refusal_of(train + "--set init.from=" + source),
                HasSubstr("init.from was trained on"));
  }
  fs::remove(file_of(1));
  deliver(2);
  run(train + "--set init.from=out");
}

TEST_F(Following, MergesItsRowFilesAndGivesTheBytesOfWholeCheckpoints) {
  std::vector<int> days;
  for (int number = 1; number <= 24; ++number) deliver(days.emplace_back(number));
  run(kTrain + until(24) + "--ps 2 --set checkpoint.max_chain=8");
  const Manifest last = read_manifest(LocalStore(path("out")), result().steps);
  EXPECT_LE(last.rows.size(), 8);
  EXPECT_THAT(last.rows.front().files.front().name, HasSubstr("merged"));
  EXPECT_LE(checkpoints().size(), 3);
  expect_model_of(days, "--set checkpoint.max_chain=1");
}

TEST_F(Following, WorksForADenseModelUnderAllReduce) {
  std::string job(kJob);
  const std::size_t layers = job.find("layers = [");
  job.replace(layers, job.find("loss = ") - layers,
              "layers = [{ type = \"dense\", input = \"size\", units = 1 }]\n");
  write_file(path("job.toml"), job);
  for (int number = 1; number <= 3; ++number) deliver(number);
  run(kTrain + until(3) + "--workers 3 --ps 0");
  expect_model_of({1, 2, 3});
}

TEST_F(Following, RefusesWhatCannotGoWithIt) {
  EXPECT_THAT(refusal_of("holdfast check job.toml"), HasSubstr("no segment to check"));
  deliver(1);
  run("holdfast check job.toml");
  EXPECT_THAT(refusal_of(kTrain + "--set data.train=inn"), HasSubstr("inn does not exist"));
  EXPECT_THAT(refusal_of(kTrain + "--set data.train=in/day-1.csv"),
              HasSubstr("needs a folder or a glob"));
  EXPECT_THAT(refusal_of(kTrain + "--set train.epochs=2"), HasSubstr("train.max_segments"));
  EXPECT_THAT(refusal_of(kTrain + "--set data.holdout=0.1"), HasSubstr("scores each segment"));
  EXPECT_THAT(refusal_of(kTrain + "--set data.eval=in/day-1.csv"),
              HasSubstr("would be trained on"));
  EXPECT_THAT(
      refusal_of(kTrain +
                 "--set 'optimizer.learning_rate={type=\"cosine\", initial=0.1, decay_steps=100}'"),
      HasSubstr("would learn nothing"));
  EXPECT_THAT(refusal_of("holdfast chaos job.toml --model-dir out"),
              HasSubstr("train.max_segments"));
}

}  // namespace
}  // namespace holdfast::jobs_test
