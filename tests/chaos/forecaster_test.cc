// Recurrent models, on records of uneven length and on windows of a table.

#include <fmt/core.h>

#include <array>
#include <csignal>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/base/random.h"
#include "tests/support/job_test.h"
#include "tests/support/tfrecord.h"

namespace holdfast::forecaster_test {
namespace {

using Json = nlohmann::json;
using testing::Le;
using testing::Pair;

constexpr std::string_view kStackedJob = R"(seed = 3
[data]
train = "records"
[features]
steps = { type = "number", shape = [-1, 2], on_missing = 0 }
sum = { type = "number" }
[model]
layers = [
  { type = "dense", input = "steps", units = 6, activation = "tanh" },
  { type = "lstm", units = 10, return_sequences = true },
  { type = "layer_norm" },
  { type = "dropout", rate = 0.1 },
  { type = "gru", units = 7 },
  { type = "dense", units = 1 },
]
loss = { type = "mean_squared_error", target = "sum" }
[train]
batch_size = 50
slices = 3
max_steps = 200
[checkpoint]
every_steps = 25
)";

constexpr std::string_view kWindowJob = R"(seed = 3
[data]
train = "sales.csv"
window = { length = 8, horizon = 3, order_by = "date", group_by = "store" }
holdout = 0.1
[features]
history = { type = "number", from = "sales", normalize = "standard" }
date = { type = "number", calendar = "weekday" }
store = { type = "id" }
sales = { type = "number", normalize = "standard" }
[model]
layers = [
  { type = "concat", input = ["history", "date"] },
  { type = "lstm", name = "recent", units = 16 },
  { type = "embedding", input = "store", dim = 2 },
  { type = "flatten", name = "place" },
  { type = "concat", input = ["recent", "place"] },
  { type = "dense", units = 3 },
]
loss = { type = "mean_squared_error", target = "sales" }
[optimizer]
learning_rate = 0.02
[train]
batch_size = 30
slices = 3
max_steps = 400
[checkpoint]
every_steps = 25
)";

/// Some have no step.
std::string uneven_records() {
  RandomStream random{RandomKey(1)};
  std::string records;
  for (int record = 0; record < 1003; ++record) {
    std::vector<std::string> steps(random.below(20));
    float sum = 0;
    for (std::string& step : steps) {
      const auto value = static_cast<float>(random.uniform() - 0.5);
      step = float_list({value, static_cast<float>(random.uniform())});
      sum += value;
    }
    records += framed(keyed("sum", float_list({sum})) + keyed_steps("steps", steps));
  }
  return records;
}

/// `day` counts from 1 January 2024.
int sales_on(int day, int level) {
  return level + std::array{0, 100, 50, 300, 200, 400, -100}.at(day % 7);
}

/// The newest rows come first, and the days of the month before their months.
std::string sales(int first_day, int end_day) {
  std::string table = "date,store,sales\n";
  for (int day = end_day; day-- > first_day;) {
    const std::chrono::year_month_day date(std::chrono::sys_days(std::chrono::year(2024) / 1 / 1) +
                                           std::chrono::days(day));
    for (const auto& [store, level] : {std::pair("south", 1300), std::pair("north", 1000)}) {
      table += fmt::format("{:02}/{:02}/2024,{},{}\n", static_cast<unsigned>(date.day()),
                           static_cast<unsigned>(date.month()), store, sales_on(day, level));
    }
  }
  return table;
}

class Forecaster : public JobTest {
 protected:
  Forecaster() { write_file(path("sales.csv"), sales(0, 200)); }

  void expect_calm_weights_after_losses() {
    Process& job = start(kTrainForever + "--workers 2 --ps 2");
    await_training(2);
    for (const char* victim : {"worker 1", "ps 1"}) disturb(victim, SIGKILL);
    stop({&job});
    expect_calm_weights_on_resuming();
  }

  /// Of each store, for the three days from `day` on.
  void expect_forecasts(const std::string& arguments, int day, std::string_view after) {
    std::istringstream lines(run("holdfast predict out " + arguments).output());
    for (const auto& [store, level] : {std::pair("north", 1000), std::pair("south", 1300)}) {
      Json line;
      lines >> line;
      EXPECT_EQ(line.at("store"), store);
      EXPECT_EQ(line.at("after"), after);
      for (int ahead = 0; ahead < 3; ++ahead) {
        EXPECT_NEAR(line.at("prediction").at(ahead), sales_on(day + ahead, level), 20) << line;
      }
    }
    EXPECT_TRUE((lines >> std::ws).eof());
  }
};

TEST_F(Forecaster, OfUnevenSequencesOutlivesAWorkerAndAServer) {
  write_file(path("job.toml"), kStackedJob);
  write_file(path("records"), uneven_records());
  expect_calm_weights_after_losses();
}

TEST_F(Forecaster, OfWindowsOutlivesAWorkerAndAServer) {
  write_file(path("job.toml"), kWindowJob);
  expect_calm_weights_after_losses();
}

TEST_F(Forecaster, PredictsPastTheLastRowInTheTargetsUnits) {
  write_file(path("job.toml"), kWindowJob);
  run(kTrain);
  expect_forecasts("--data sales.csv", 200, "18/07/2024");
  // These are just enough rows, and by themselves their dates could be read either way.
  write_file(path("august.csv"), sales(213, 221));
  expect_forecasts("--data august.csv", 221, "08/08/2024");
  write_file(path("august.csv"), sales(213, 224));
  EXPECT_THAT(run("holdfast predict out --data august.csv --every-window --actual").output(),
              HasSubstr(R"({"store":"north","date":"09/08/2024","actual":[1200,1400,900],)"
                        R"("prediction":[)"));
  EXPECT_THAT(run("holdfast evaluate out --data sales.csv").output(), HasSubstr("380 examples"));
  EXPECT_THAT(refusal_of(kTrain + "--set data.window.stride=2"),
              HasSubstr("data.window.stride was 1 and is now 2"));
}

TEST_F(Forecaster, PredictsFromACheckpointOfAJobWithPatience) {
  std::string job(kWindowJob);
  constexpr std::string_view kHoldout = "holdout = 0.1";
  write_file(path("job.toml"),
             job.replace(job.find(kHoldout), kHoldout.size(), "eval = 'sales.csv'"));
  run(kTrain + "--set eval.every_steps=200 --set eval.patience=5");
  expect_forecasts("--data sales.csv --weights step-400", 200, "18/07/2024");
}

TEST_F(Forecaster, OfRentalsReachesItsScoreOnTheWholeRecords) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED names no folder";
  run(fmt::format("holdfast train '{}' --model-dir out --workers 2",
                  (shared_folder() / "jobs/rentals.toml").string()));
  EXPECT_EQ(result().examples, 10 * 13'968);
  EXPECT_THAT(result().eval, Contains(Pair("mae", Le(0.35))));
}

}  // namespace
}  // namespace holdfast::forecaster_test
