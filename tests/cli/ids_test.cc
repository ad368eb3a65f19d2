#include <fmt/core.h>

#include "tests/support/job_test.h"

namespace holdfast::ids_test {
namespace {

class IdJobs : public JobTest {
 protected:
  double score(const std::string& metric) const {
    const Scores scores = result().eval;
    return std::map(scores.begin(), scores.end()).at(metric);
  }
};

TEST_F(IdJobs, PredictsWithACrossOfAFeatureThatNoLayerReads) {
  // The label is an exclusive or, which a linear model learns only from the cross.
  std::string rows;
  for (int row = 0; row < 64; ++row) {
    rows += fmt::format("{},{},{}\n", row % 2 == 0 ? 10 + row : -row - 1,
                        row / 2 % 2 == 0 ? "\"a" : "b", (row + (row / 2)) % 2);
  }
  write_file(path("xor.csv"), "x,kind,y\n" + rows);
  write_file(path("new.csv"), "x,kind\n500,\"a\n-500,\"a\n500,b\n-500,b\n");
  write_file(path("xor.toml"), R"(
data = { train = "xor.csv", quotes = false }
optimizer = { type = "sgd", learning_rate = 1 }
[features]
sign = { type = "id", from = "x", boundaries = [0] }
pair = { type = "id", cross = ["sign", "kind"] }
y = { type = "class", names = ["0", "1"] }
[model]
layers = [{ type = "linear", input = "pair", use_bias = false }]
loss = { type = "sigmoid_cross_entropy", target = "y" })");
  run("holdfast train xor.toml --model-dir out");
  EXPECT_THAT(run("holdfast predict out --data new.csv --format csv").output(),
              ContainsRegex("\n\"0\",[^\n]*\n\"1\",[^\n]*\n\"1\",[^\n]*\n\"0\","));
}

TEST_F(IdJobs, UnknownIdsAreCountedForEachField) {
  write_file(path("a.csv"), "city,tags,y\nOslo,a|b,True\nBern,c,False\n");
  write_file(path("new.csv"), "city,tags,y\nOSLO,a|b|z,TRUE\nBERN,,FALSE\nBern,c|c,false\n");
  // So strong a penalty leaves every row at zero, which is not the same as having none.
  write_file(path("a.toml"), R"(
data = { train = "a.csv" }
optimizer = { type = "ftrl", l1 = 100 }
[features]
x = { type = "id", from = ["city", "tags"], separator = "|" }
y = { type = "class" }
[model]
layers = [{ type = "linear", input = "x" }]
loss = { type = "sigmoid_cross_entropy", target = "y" }
positive = "True")");
  run("holdfast train a.toml --model-dir out");
  EXPECT_THAT(run("holdfast predict out --data a.csv").errors(), Not(HasSubstr("unknown")));
  const auto counts = AllOf(HasSubstr("unknown ids: x.city 2 of 3, x.tags 1 of 5"),
                            HasSubstr("warning: features.x.city is mostly unknown"),
                            Not(HasSubstr("x.tags is mostly")));
  EXPECT_THAT(run("holdfast predict out --data new.csv").errors(), counts);
  const Process& evaluation = run("holdfast evaluate out --data new.csv --json");
  EXPECT_THAT(evaluation.errors(), counts);
  EXPECT_THAT(evaluation.output(), ContainsRegex(R"("x.tags": \{\s*"ids": 5,\s*"unknown": 1\s)"));
}

TEST_F(IdJobs, WideAndDeepLearnsTheCensus) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
  run(fmt::format("holdfast train {}/jobs/census.toml --model-dir out", shared_folder().string()));
  EXPECT_EQ(result().examples, 8 * 32'561);
  EXPECT_GE(score("accuracy"), 0.850);
  EXPECT_GE(score("auc"), 0.905);
}

TEST_F(IdJobs, LogisticRegressionLearnsLibsvm) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
  run(
      fmt::format("holdfast train {0}/logistic-regression.toml --model-dir out "
                  "--set data.train={1}.train --set data.eval={1}.test",
                  HOLDFAST_EXAMPLES, (shared_folder() / "data/libsvm/agaricus.txt").string()));
  EXPECT_GE(score("accuracy"), 0.99);
}

}  // namespace
}  // namespace holdfast::ids_test
