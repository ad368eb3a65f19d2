// Early stopping exports the best model, and scores are always of the data that was asked about.

#include <fmt/core.h>

#include <cmath>

#include "tests/support/job_test.h"

namespace holdfast::best_model_test {
namespace {

namespace fs = std::filesystem;

/// An epoch is 4 steps, and takes the one weight a fifth of the way to 1. The evaluation is best at
/// 0.5, which is passed after three epochs.
constexpr std::string_view kJob = R"(
[data]
train = "train.csv"
eval = "half.csv"
[features]
x = { type = "number" }
y = { type = "number" }
[model]
layers = [{ type = "dense", units = 1, use_bias = false, kernel_initializer = "zeros" }]
loss = { type = "mean_squared_error", target = "y" }
[optimizer]
type = "sgd"
learning_rate = 0.0271
[train]
batch_size = 10
epochs = 20
[eval]
every_epochs = 1
)";

const std::string kPatient = kTrain + "--workers 1 --set eval.patience=2 ";

double weight_at(Step step) { return 1 - std::pow(1 - (2 * 0.0271), step); }
double loss_at(Step step, double slope) { return std::pow(weight_at(step) - slope, 2); }

class BestModel : public JobTest {
 protected:
  BestModel() {
    write_file(path("job.toml"), kJob);
    write_rows("train.csv", 1);
    write_rows("half.csv", 0.5);
  }

  /// Files of any slope have one size.
  void write_rows(std::string_view name, double slope) const {
    std::string table = "x,y\n";
    for (int row = 0; row < 40; ++row) {
      const int x = row % 2 == 0 ? 1 : -1;
      table += fmt::format("{},{:.2f}\n", x, x * slope);
    }
    write_file(path(name), table);
  }

  void expect_export_of(Step step, double slope) const {
    EXPECT_EQ(result().export_step, step);
    EXPECT_EQ(result().best.value().step, step);
    EXPECT_NEAR(result().eval.at(0).second, loss_at(step, slope), 1e-5);
    EXPECT_EQ(read_file(path("out/export/model.safetensors")),
              read_file(path("out/best/model.safetensors")));
  }
};

TEST_F(BestModel, EveryEpochIsEvaluatedAndWithoutPatienceTheLastIsExported) {
  const std::string output =
      run(kTrain + "--set train.epochs=6 --set eval.every_epochs=2").output();
  for (const Step step : {8, 16, 24}) {
    EXPECT_THAT(output, HasSubstr(fmt::format("evaluated step {} ", step)));
  }
  EXPECT_EQ(count_events("evaluation"), 4);
  EXPECT_EQ(result().best.value().step, 16);
  EXPECT_NEAR(result().eval.at(0).second, loss_at(24, 0.5), 1e-5);
  EXPECT_THAT(refusal_of(kTrain + "--set eval.every_steps=5"), HasSubstr("eval.every_epochs"));
}

TEST_F(BestModel, IsExportedAndTheJobCanGoOn) {
  EXPECT_THAT(run(kPatient).output(), HasSubstr("exported step 12, the best"));
  EXPECT_EQ(result().steps, 24);
  expect_export_of(12, 0.5);

  EXPECT_THAT(run(kPatient).output(), HasSubstr("a higher eval.patience would go on"));
  run(kTrain + "--set eval.patience=4 --workers 2 --ps 0");
  EXPECT_EQ(result().steps, 32);
  expect_export_of(12, 0.5);
}

TEST_F(BestModel, IsWrittenAgainFromItsCheckpoint) {
  run(kPatient + "--set checkpoint.keep=1 --set train.epochs=5");
  std::filesystem::remove_all(path("out/best"));
  run(kPatient + "--set checkpoint.keep=1");
  expect_export_of(12, 0.5);
  EXPECT_THAT(run("holdfast check job.toml --set init.from=out").output(), HasSubstr("step-12"));

  std::filesystem::remove_all(path("out/best"));
  std::filesystem::remove_all(path("out/checkpoints/step-12"));
  EXPECT_THAT(refusal_of(kPatient + "--set eval.patience=4"), HasSubstr("--from-step 24"));
  run(kPatient + "--set eval.patience=4 --from-step 24");
  EXPECT_EQ(result().export_step, 24);
}

TEST_F(BestModel, AndThePatienceThatIsSpentOutliveTheRecord) {
  for (const bool has_result : {true, false}) {
    fs::remove_all(path("out"));
    run(kPatient + "--set train.epochs=4 --set checkpoint.keep=1");
    write_file(path("out/control/records/1"), "");
    if (!has_result) fs::remove(path("out/result.json"));
    run(kPatient);
    EXPECT_EQ(result().steps, 24);
    expect_export_of(12, 0.5);
  }
}

TEST_F(BestModel, IsScoredAgainWhenTheDataChanges) {
  run(kPatient + "--set train.epochs=4 --set checkpoint.keep=1");
  write_rows("half.csv", 0.4);
  run(kPatient);
  expect_export_of(12, 0.4);
  EXPECT_NEAR(result().best.value().eval.at(0).second, loss_at(12, 0.4), 1e-5);

  // Patience begins again, and a later step may now be better.
  write_rows("half.csv", 0.9);
  run(kPatient + "--set train.epochs=30");
  expect_export_of(40, 0.9);
}

TEST_F(BestModel, OfAbandonedStepsIsNotExported) {
  run(kPatient);
  run(kPatient + "--from-step 0 --set train.epochs=1");
  expect_export_of(4, 0.5);
}

TEST_F(BestModel, AFinishedJobScoresNewDataAndTrainsNoFurther) {
  run(kPatient);
  write_rows("half.csv", 0.9);
  EXPECT_THAT(run(kPatient).output(), HasSubstr("nothing to do"));
  EXPECT_EQ(result().steps, 24);
  expect_export_of(12, 0.9);
  EXPECT_NEAR(result().best.value().eval.at(0).second, loss_at(12, 0.9), 1e-5);

  run(kPatient + "--set model.metrics=mae");
  EXPECT_NEAR(result().eval.at(1).second, 0.9 - weight_at(12), 1e-5);
  const auto before = snapshot();
  run(kPatient + "--set model.metrics=mae");
  EXPECT_TRUE(snapshot() == before);
}

TEST_F(BestModel, ReachesSageMakerWhichRefusesAnUnknownChannel) {
  for (const char* folder : {"config", "data/job", "data/train", "data/validaton"}) {
    fs::create_directories(path("ml/input") / folder);
  }
  fs::copy(path("job.toml"), path("ml/input/data/job"));
  fs::copy(path("train.csv"), path("ml/input/data/train"));
  fs::copy(path("half.csv"), path("ml/input/data/validaton"));
  write_file(path("ml/input/config/inputdataconfig.json"),
             R"({"job": {}, "train": {}, "validaton": {}})");
  const std::string train = "HOLDFAST_SAGEMAKER_ROOT=ml holdfast train";
  EXPECT_THAT(refusal_of(train), HasSubstr("nothing reads the channel validaton"));

  write_file(path("ml/input/config/hyperparameters.json"),
             R"({"data.eval": "validaton", "eval.patience": "2", "workers": "1"})");
  EXPECT_THAT(run(train).output(), HasSubstr("exported step 12, the best"));
  EXPECT_EQ(read_file(path("ml/model/model.safetensors")),
            read_file(path("ml/checkpoints/best/model.safetensors")));
}

}  // namespace
}  // namespace holdfast::best_model_test
