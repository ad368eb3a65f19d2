// What a warm start keeps of its source, and what it refuses.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/base/random.h"
#include "tests/support/job_test.h"

namespace holdfast::warm_start_test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kJob = R"(
[data]
train = "day-1.csv"
[features]
x = { type = "number", from = ["a", "b"], normalize = "standard" }
y = { type = "class" }
[model]
layers = [{ type = "dense", name = "head", units = 3 }]
loss = { type = "softmax_cross_entropy", target = "y" }
metrics = ["accuracy"]
[optimizer]
type = "sgd"
learning_rate = 0.5
[train]
batch_size = 30
epochs = 10
)";

const std::string kFirst = "holdfast train job.toml --model-dir one --workers 1 ";
const std::string kSecond = kTrain + "--workers 1 --set data.train=day-2.csv ";

class WarmStart : public JobTest {
 protected:
  WarmStart() {
    write_file(path("job.toml"), kJob);
    write_rows("day-1.csv", 1, {0, 1, 2});
    write_rows("day-2.csv", 2, {1, 2, 3});
    write_rows("later.csv", 3, {1, 2});
  }

  /// Each kind has a corner of its own. An epoch is 10 steps.
  void write_rows(std::string_view name, std::uint64_t seed, const std::vector<int>& kinds) const {
    const std::vector<std::string> names{"cat", "dog", "fox", "hen"};
    RandomStream random{RandomKey(seed)};
    std::string table = "a,b,y\n";
    for (std::size_t row = 0; row < 300; ++row) {
      const int kind = kinds[row % kinds.size()];
      table += fmt::format("{:.3f},", (10 * (kind & 1)) + random.uniform());
      table += fmt::format("{:.3f},{}\n", (5 * (kind & 2)) + random.uniform(), names[kind]);
    }
    write_file(path(name), table);
  }

  Json learnt(const std::string& model_dir, const char* feature) const {
    return Json::parse(
        read_file(path(model_dir) / "export/model.json"))["features"][feature]["learnt"];
  }
};

TEST_F(WarmStart, KeepsTheScalingAndTheClassesOfAnExport) {
  run(kFirst + "--set data.eval=later.csv --set eval.every_epochs=5");
  const std::string train =
      kSecond + "--set data.eval=later.csv --set optimizer.learning_rate=1e-9 ";
  for (const char* source : {"one/export", "one/best", "one --set init.restore=weights"}) {
    fs::remove_all(path("out"));
    EXPECT_THAT(run(train + "--set train.epochs=1 --set init.from=" + source).output(),
                HasSubstr(R"("hen" takes the place of "cat")"));
    EXPECT_EQ(result().eval.at(1).second, 1);
    EXPECT_EQ(learnt("out", "x"), learnt("one", "x"));
    EXPECT_EQ(learnt("out", "y")["names"], Json({"hen", "dog", "fox"}));
  }
  const Json scaling = learnt("one", "x");
  fs::remove_all(path("one"));
  run(train);
  EXPECT_EQ(learnt("out", "x"), scaling);
  EXPECT_EQ(learnt("out", "y")["names"], Json({"hen", "dog", "fox"}));
}

TEST_F(WarmStart, RefusesKeysThatGiveTheWeightsAnotherMeaning) {
  run(kFirst +
      "--set 'model.layers=[{type=dense, name=body, units=4}, {type=dense, name=head, units=3}]'");
  const std::string train = kSecond +
                            "--set init.from=one/export --set 'model.layers=[{type=dense, "
                            "name=body, units=4}, {type=dense, name=head, units=3}]' ";
  EXPECT_THAT(refusal_of(train + "--set 'features.x.from=[b, a]'"),
              HasSubstr(R"(the column "b" was number 2)"));
  EXPECT_THAT(refusal_of(train + "--set features.x.normalize=min_max"),
              HasSubstr("normalize has changed"));
  const std::string names = "--set 'features.y.names=[dog, fox, hen]' ";
  EXPECT_THAT(refusal_of(train + names), HasSubstr(R"(the layer "head")"));

  // A new head is free to have its own classes.
  run(train + "--set model.layers.head.name=fresh");
  EXPECT_EQ(learnt("out", "x"), learnt("one", "x"));
  EXPECT_EQ(learnt("out", "y")["names"], Json({"dog", "fox", "hen"}));
}

TEST_F(WarmStart, BeginsItsScheduleAgain) {
  const std::string cosine =
      "--set 'optimizer.learning_rate={type=cosine, initial=0.5, decay_steps=100}' ";
  run(kFirst + cosine);
  const std::string train = kTrain + cosine + "--workers 1 --set init.from=one ";
  EXPECT_THAT(refusal_of(train + "--set init.continue_schedule=true"),
              HasSubstr("decay_steps=200"));
  run(train);
  // Plain SGD has no state, so the weights alone must come to the same.
  run("holdfast train job.toml --model-dir plain --set init.from=one/export " + cosine);
  expect_same_weights("out", "plain");
  EXPECT_NE(read_file(path("out/export/model.safetensors")),
            read_file(path("one/export/model.safetensors")));
}

TEST_F(WarmStart, AndAnyOtherJobIsRefusedAtRateZero) {
  const std::string train =
      kTrain + "--set 'optimizer.learning_rate={type=cosine, initial=0.5, decay_steps=98}' ";
  EXPECT_THAT(refusal_of(train + "--set train.epochs=20"), HasSubstr("decay_steps=200"));
  run("holdfast check job.toml --set optimizer.learning_rate.type=cosine "
      "--set optimizer.learning_rate.decay_steps=98 --set train.epochs=20 --set data.holdout=0.1 "
      "--set eval.every_epochs=1 --set eval.patience=2");
  run(train);
  const std::string longer = train + "--set train.epochs=11 --set train.max_steps=101 ";
  EXPECT_THAT(refusal_of(longer), HasSubstr("set optimizer.learning_rate.decay_steps=101"));
  run(longer + "--set optimizer.learning_rate.decay_steps=101");
}

TEST_F(WarmStart, SoIsOneWithTooMuchDataToCount) {
  const std::string padding(1000, 'p');
  std::string table = "a,b,y,unread\n";
  for (int row = 0; row < 75'000; ++row) table += fmt::format("1,2,c{},{}\n", row % 3, padding);
  write_file(path("day-1.csv"), table);
  // Ten epochs have 25,000 steps.
  const std::string check =
      "holdfast check job.toml --set optimizer.learning_rate.type=cosine "
      "--set optimizer.learning_rate.decay_steps=";
  EXPECT_THAT(refusal_of(check + "23000"), HasSubstr("falls to 0 before the job ends"));
  EXPECT_THAT(run(check + "25000").output(), Not(HasSubstr("75,000 examples")));
}

TEST_F(WarmStart, DoesNotLetFtrlRescaleTheWeights) {
  const std::string ftrl = "--set optimizer.type=ftrl ";
  run(kFirst + ftrl);
  EXPECT_THAT(refusal_of(kTrain + ftrl + "--set init.from=one --set optimizer.learning_rate=5"),
              HasSubstr("FTRL would rescale"));
}

TEST_F(WarmStart, IsNotEvaluatedOnWhatItsSourceTrainedOn) {
  run(kFirst + "--set data.holdout=0.2");
  fs::copy_file(path("day-1.csv"), path("renamed.csv"));
  for (const std::string source : {"one ", "one/export "}) {
    const std::string check = "holdfast check job.toml --set init.from=" + source;
    EXPECT_THAT(refusal_of(check + "--set data.train=later.csv --set data.eval=renamed.csv"),
                ContainsRegex("trained on [^ ]*renamed.csv"));
    for (const char* other : {"0.3", "'{fraction=0.2, by=hash}'", "'{fraction=0.2, by=last}'"}) {
      EXPECT_THAT(refusal_of(check + "--set data.holdout=" + other),
                  HasSubstr("split it as before"));
    }
    run(check + "--set data.holdout=0.2 --set 'data.train=[day-1.csv, later.csv]'");
    run(check + "--set data.holdout=0.2 --set seed=1");
    EXPECT_THAT(refusal_of(check + "--set data.holdout=0.2 --set data.train=renamed.csv"),
                HasSubstr("day-1.csv as before"));
    run(check + "--set data.holdout=0.3 --set data.train=later.csv");
    run(check +
        "--set 'data.holdout={fraction=0.2, by=last}' --set 'data.train=[day-1.csv, later.csv]'");
  }
  const std::string check = "holdfast check job.toml --set init.from=one --set data.holdout=0.3 ";
  const std::string refusal = refusal_of(check);
  const std::size_t remedy = refusal.find("--set");
  run(check + refusal.substr(remedy, refusal.find(", or give") - remedy));
}

TEST_F(WarmStart, NorOnRowsThatAFileHadBeforeItGrew) {
  run(kFirst + "--set data.holdout=0.2");
  write_file(path("day-1.csv"), read_file(path("day-1.csv")) + "1,1,cat\n");
  fs::copy_file(path("day-1.csv"), path("renamed.csv"));
  const std::string check = "holdfast check job.toml --set init.from=one --set data.holdout=";
  run(check + "0.2");
  run("gzip --keep renamed.csv");
  for (const char* other : {"0.5", "0.2 --set data.train=renamed.csv.gz"}) {
    EXPECT_THAT(refusal_of(check + other), HasSubstr("trained on many of the rows"));
  }
  EXPECT_THAT(run("holdfast evaluate one --data renamed.csv").output(),
              HasSubstr("was trained on"));
  EXPECT_THAT(run("holdfast evaluate one --data later.csv").output(), Not(HasSubstr("trained on")));
}

TEST_F(WarmStart, NorOnWhatAnEarlierJobOfItsChainTrainedOn) {
  write_rows("day-3.csv", 4, {0, 1, 2});
  run(kFirst);
  run(kTrain + "--workers 1 --set init.from=one --set data.train=later.csv");
  const std::string check =
      "holdfast check job.toml --set init.from=out --set data.train=day-3.csv "
      "--set data.eval=day-1.csv ";
  EXPECT_THAT(refusal_of(check), ContainsRegex("trained on [^ ]*day-1.csv"));
  run(check + "--set data.allow_leaks=true");
}

}  // namespace
}  // namespace holdfast::warm_start_test
