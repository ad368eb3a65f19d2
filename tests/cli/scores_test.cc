// Whole jobs whose defaults must give the right model and say the truth about it.

#include <fmt/format.h>

#include <functional>
#include <nlohmann/json.hpp>

#include "core/base/random.h"
#include "tests/support/job_test.h"

namespace holdfast::scores_test {
namespace {

using Json = nlohmann::json;

class SmallJobs : public JobTest {
 protected:
  /// `row(number)` gives each line after the header.
  void write_table(std::string text, int rows, const std::function<std::string(int)>& row) {
    for (int number = 0; number < rows; ++number) text += "\n" + row(number);
    write_file(path("table.csv"), text + "\n");
  }

  void write_job(std::string_view keys) {
    write_file(path("job.toml"),
               fmt::format("data = {{ train = 'table.csv', eval = 'table.csv' }}\n{}", keys));
  }

  /// One example in a hundred is a fraud and weighs 99, and nothing tells which.
  void write_fraud_job() {
    write_table("x,w,y", 1000, [](int row) { return row % 100 == 0 ? "0,99,fraud" : "0,1,legit"; });
    write_job(R"(
      features = { x.type = "number", w.type = "number", y.type = "class" }
      model.layers = [{ type = "dense", input = "x", units = 1 }]
      model.loss = { type = "sigmoid_cross_entropy", target = "y" }
      model.metrics = ["accuracy", "recall"]
      optimizer = { type = "sgd", learning_rate = 0.02 }
      train.epochs = 10)");
  }

  Json first_prediction() {
    const std::string lines = run("holdfast predict out --data table.csv").output();
    return Json::parse(lines.substr(0, lines.find('\n')));
  }

  Json saved_result() const { return Json::parse(read_file(path("out/result.json"))); }

  double uniform() { return random_.uniform(); }

 private:
  RandomStream random_{RandomKey(1)};
};

TEST_F(SmallJobs, SayWhenAConstantAnswerDoesAsWell) {
  write_fraud_job();
  const auto tells = AllOf(HasSubstr(R"(accuracy 0.99, recall 0; recall of the class "fraud"; )"
                                     "a constant answer: loss 0.056, accuracy 0.99; "),
                           HasSubstr("did no better than a constant answer in loss, accuracy"));
  EXPECT_THAT(run(kTrain).output(), tells);
  EXPECT_THAT(run("holdfast evaluate out").output(), tells);
  const Json saved = saved_result();
  EXPECT_NEAR(saved["eval_baseline"]["loss"], -(0.99 * std::log(0.99)) - (0.01 * std::log(0.01)),
              1e-9);
  EXPECT_EQ(saved["eval_no_better"], Json::array({"loss", "accuracy"}));
  EXPECT_EQ(saved["eval_positive"]["recall"], "fraud");
  EXPECT_EQ(Json::parse(run("holdfast evaluate out --json").output())["baseline"],
            saved["eval_baseline"]);
}

TEST_F(SmallJobs, ScoreTheSameBitsHoweverTheEvaluationIsShared) {
  run(kTrain + "--workers 3 --set 'model.metrics=[accuracy, f1, mae]' --set eval.every_steps=200");
  const Json saved = saved_result();
  EXPECT_EQ(saved["best"]["eval"], saved["eval"]);
  const Json alone = Json::parse(run("holdfast evaluate out --json").output());
  for (const auto& [name, value] : saved["eval"].items()) EXPECT_EQ(alone[name], value) << name;
}

TEST_F(SmallJobs, KeepThePositiveClassOfTheTrainingData) {
  write_file(path("job.toml"), R"(data.train = "most-1.csv"
features.x = { type = "number" }
features.y = { type = "class" }
model.layers = [{ type = "dense", units = 1 }]
model.loss = { type = "sigmoid_cross_entropy", target = "y" }
model.metrics = ["recall"])");
  write_file(path("most-1.csv"), "x,y\n0,1\n1,1\n2,1\n3,2\n");
  write_file(path("most-2.csv"), "x,y\n0,1\n1,2\n2,2\n3,2\n");
  run(kTrain + "--workers 1");
  EXPECT_THAT(run("holdfast evaluate out --data most-2.csv").output(),
              HasSubstr(R"(recall of the class "2")"));
}

TEST_F(SmallJobs, ScoreAndPredictALargeTargetToTheSecond) {
  write_table("start,end", 600, [](int row) {
    return fmt::format("{},{}", 1'700'000'001 + (row % 60), 1'800'000'001 + (row % 60));
  });
  write_job(R"(
    features.start = { type = "number", normalize = "standard" }
    features.end = { type = "number", normalize = "standard" }
    model.layers = [{ type = "dense", input = "start", units = 1 }]
    model.loss = { type = "mean_squared_error", target = "end" }
    model.metrics = ["mae", "mse"]
    optimizer = { type = "sgd", learning_rate = 0.1 }
    train.epochs = 10)");
  run(kTrain);
  EXPECT_NEAR(first_prediction()["prediction"].get<double>(), 1'800'000'001, 0.01);
  const Json scores = Json::parse(run("holdfast evaluate out --json").output());
  EXPECT_LT(scores["mae"].get<double>(), 0.01);
  EXPECT_NEAR(scores["baseline"]["mae"].get<double>(), 15, 0.01);
  EXPECT_NEAR(scores["baseline"]["mse"].get<double>(), ((60 * 60) - 1) / 12.0, 0.01);
}

TEST_F(SmallJobs, WeighExamplesWithoutBias) {
  write_fraud_job();
  for (const std::string way :
       {"--ps 1", "--set train.strategy=allreduce", "--set train.mode=async"}) {
    std::filesystem::remove_all(path("out"));
    run(kTrain + "--set model.loss.weight=w " + way);
    EXPECT_NEAR(first_prediction()["probabilities"]["fraud"], 0.5, 0.06) << way;
  }
}

TEST_F(SmallJobs, WeighClassesInTrainingOnly) {
  write_fraud_job();
  EXPECT_THAT(refusal_of(kTrain + "--set model.loss.class_weights.frod=99"),
              HasSubstr(R"(the nearest is "fraud")"));
  run(kTrain + "--set model.loss.class_weights.fraud=99");
  const double fraud = first_prediction()["probabilities"]["fraud"];
  EXPECT_NEAR(fraud, 0.5, 0.06);
  EXPECT_NEAR(saved_result()["eval"]["loss"],
              -(0.01 * std::log(fraud)) - (0.99 * std::log(1 - fraud)), 1e-5);
}

TEST_F(SmallJobs, ScoreAndPredictEachHead) {
  write_table("x,size,price", 320, [&](int /*row*/) {
    const double x = uniform() - 0.5;
    return fmt::format("{},{},{}", x, x > 0 ? "large" : "small", 5000 + (1000 * x));
  });
  write_job(R"(
    features = { x.type = "number", size.type = "class", price = { type = "number", normalize = "standard" } }
    model.layers = [{ type = "dense", name = "cost", input = "x", units = 1 },
                    { type = "dense", name = "kind", input = "x", units = 2 }]
    model.loss = [{ type = "mean_absolute_error", input = "cost", target = "price" },
                  { type = "softmax_cross_entropy", input = "kind", target = "size", weight = 2 }]
    model.metrics = ["rmse", "accuracy"]
    optimizer.learning_rate = { type = "cosine", initial = 0.1, decay_steps = 200 }
    train.max_steps = 200
    eval = { every_steps = 100, monitor = "kind_loss" })");
  EXPECT_THAT(refusal_of(kTrain + "--set eval.monitor=kind_rmse"),
              HasSubstr("loss, cost_loss, rmse, kind_loss, accuracy"));
  run(kTrain);
  const Json scores = saved_result()["eval"];
  EXPECT_NEAR(scores["loss"],
              scores["cost_loss"].get<double>() + (2 * scores["kind_loss"].get<double>()), 1e-12);
  EXPECT_LT(scores["rmse"], 10);
  EXPECT_GT(scores["accuracy"], 0.97);
  write_table("x", 1, [](int /*row*/) { return "0.4"; });
  const Json answer = first_prediction();
  EXPECT_NEAR(answer["prediction"], 5400, 10);
  EXPECT_EQ(answer["kind_class"], "large");
  EXPECT_GT(answer["kind_probabilities"]["large"], 0.9);
}

TEST_F(SmallJobs, HaveRightBatchNormStatisticsAfterAHundredSteps) {
  write_table("x,y", 320, [&](int /*row*/) {
    const double x = uniform();
    return fmt::format("{},{}", 500 + (10 * x), x > 0.5 ? 1 : 0);
  });
  write_job(R"(
    features = { x.type = "number", y = { type = "class", count = 2 } }
    model.layers = [{ type = "batch_norm" }, { type = "dense", units = 1 }]
    model.loss = { type = "sigmoid_cross_entropy", target = "y" }
    model.metrics = ["accuracy"]
    optimizer.learning_rate = 0.05
    train.max_steps = 100)");
  EXPECT_THAT(refusal_of(kTrain + "--set train.slices=8"),
              HasSubstr("train.batch_size to 64 or more, or train.slices to 4 or fewer"));
  EXPECT_THAT(run("holdfast check job.toml --set train.batch_size=12").output(),
              HasSubstr("batches of 12 in 1 slice"));
  run(kTrain);
  EXPECT_GT(saved_result()["eval"]["accuracy"], 0.95);
}

TEST_F(SmallJobs, KeepAnEpochsLastRowsFromSkewingBatchNorm) {
  write_table("x,y", 66, [](int row) { return fmt::format("{0},{0}", row % 2 == 0 ? -10 : 10); });
  write_job(R"(
    features = { x.type = "number", y.type = "number" }
    model.layers = [{ type = "batch_norm" }, { type = "dense", units = 1 }]
    model.loss = { type = "mean_squared_error", target = "y" }
    optimizer = { type = "sgd", learning_rate = 0.05 }
    train = { batch_size = 64, epochs = 100 })");
  run(kTrain);
  // Slices of one row would take half of the variance away, for a loss of about 20.
  EXPECT_LT(saved_result()["eval"]["loss"], 1);
}

class SmallJobsWithIds : public SmallJobs {
 protected:
  SmallJobsWithIds() {
    write_table("user,y", 4096, [](int row) { return fmt::format("u{},{}", row % 256, row % 2); });
    write_job(R"(
      features = { user.type = "id", y.type = "number" }
      model.layers = [{ type = "linear", name = "wide", input = "user" }]
      model.loss = { type = "sigmoid_cross_entropy", target = "y" }
      optimizer = { type = "ftrl", learning_rate = 0.2 }
      train = { batch_size = 1024, epochs = 10 })");
  }
};

TEST_F(SmallJobsWithIds, LearnTheirRowsUnderTheOptimizersDefaults) {
  for (const std::string type : {"adagrad", "rowwise_adagrad", "ftrl"}) {
    std::filesystem::remove_all(path("out"));
    run(kTrain + "--set train.epochs=60 --set 'optimizer={type=" + type + "}'");
    EXPECT_LT(saved_result()["eval"]["loss"], 0.3) << type;
  }
}

TEST_F(SmallJobsWithIds, RefuseARateThatWouldEraseAnFtrlModel) {
  const std::string decay =
      "--set 'optimizer.learning_rate={type=cosine, initial=0.2, decay_steps=100}' ";
  EXPECT_THAT(refusal_of(kTrain + decay), HasSubstr("give ftrl a constant rate"));
  run(kTrain + decay + "--set train.max_steps=10");
  for (const std::string rate : {"0.15", "1"}) {
    EXPECT_THAT(refusal_of(kTrain + "--set optimizer.learning_rate=" + rate),
                HasSubstr("another learning_rate for ftrl"));
  }
  EXPECT_THAT(refusal_of("holdfast check job.toml --set init.from=out/export "
                         "--set optimizer.learning_rate.warmup_steps=5"),
              HasSubstr("a warm-up would erase"));
}

TEST_F(SmallJobsWithIds, RefuseLabelsThatAreNoProbabilities) {
  EXPECT_THAT(refusal_of(kTrain + "--set features.y.normalize=standard"), HasSubstr("from 0 to 1"));
  write_table("user,y", 10, [](int row) { return row == 7 ? "a,-1" : "b,1"; });
  EXPECT_THAT(run(kTrain, 2).errors(),
              HasSubstr("gives -1, but a cross-entropy needs a target from 0 to 1"));
}

TEST_F(SmallJobsWithIds, RefuseARecurrentLayerOverOnePooledStep) {
  EXPECT_THAT(
      refusal_of(kTrain +
                 "--set 'model.layers=[{type=embedding, input=user, dim=4}, {type=gru, units=1}]'"),
      HasSubstr("would see one step"));
}

TEST_F(SmallJobs, GiveNoClassToAnOutputThatIsNotFinite) {
  write_table("x,y", 64, [](int row) { return row % 2 == 0 ? "-1,no" : "1,yes"; });
  write_job(R"(
    features = { x.type = "number", y.type = "class" }
    model.layers = [{ type = "dense", units = 1 }]
    model.loss = { type = "sigmoid_cross_entropy", target = "y" }
    optimizer = { type = "sgd", learning_rate = 50 })");
  run(kTrain);
  write_table("x", 1, [](int /*row*/) { return "3e38"; });
  const Json answer = first_prediction();
  EXPECT_EQ(answer.at("class"), nullptr);
  EXPECT_EQ(answer.at("probabilities").at("yes"), nullptr);
}

}  // namespace
}  // namespace holdfast::scores_test
