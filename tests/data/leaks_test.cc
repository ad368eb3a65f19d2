#include "tests/data/source_test.h"
#include "tests/formats/samples.h"

namespace holdfast::leaks_test {
namespace {

namespace fs = std::filesystem;

class Leaks : public SourceTest {
 protected:
  // A path in a setting is relative to the working directory.
  Leaks() {
    write("data/a.csv", "c1,c2,c3,The Label\n1,2,3,0\n4,5,6,1\n");
    fs::current_path(folder / "");
  }
  void TearDown() override { fs::current_path(started_in_); }

  /// The model reads `x`, and its target is `y`.
  std::string verdict(const Settings& settings) {
    write("job.toml", R"(data.train = "data/a.csv"
features.x = { type = "number", from = "c{1..3}" }
features.y = { type = "number", from = "The Label" }
model.layers = [{ type = "dense", name = "out", input = "x", units = 1 }]
model.loss = { type = "mean_squared_error", target = "y" })");
    return refusal(load_job(folder / "job.toml", settings));
  }

  void write_archive(const std::vector<std::string>& names) const {
    std::vector<ZipEntry> entries;
    for (const std::string& name : names) {
      const bool is_longer = name.ends_with("_dev");
      entries.push_back({name + ".npy", is_longer ? npy_bytes("|u1", "(3,)", "\1\2\3")
                                                  : npy_bytes("|u1", "(2,)", "\1\2")});
    }
    write("a.npz", zip_bytes(entries));
  }

 private:
  fs::path started_in_ = fs::current_path();
};

TEST_F(Leaks, TheTargetAmongTheInputsIsRefusedInAnySpelling) {
  EXPECT_EQ(verdict({}), "accepted");
  for (const Settings& settings : std::vector<Settings>{
           {"features.x.from=['c1', 'the_label']"},
           {"features.x.from='The Label'"},
           {"features.y.from=c3"},
           {"model.layers.out.input=y"},
           {"features.x={type='id', from=['c1', 'THE-LABEL']}"},
           {"features.x={type='id', cross=['c1', 'the label']}"},
           {"features.x={type='id', from='c1', weights='The Label'}"},
           {"features.y={type='class', from='c2'}"},
           {"model.layers=[{type='concat', input=['x', 'y']}, {type='dense', units=1}]"}}) {
    EXPECT_THAT(verdict(settings), HasSubstr("would read its own target")) << settings.front();
  }
  EXPECT_EQ(verdict({"features.y.from=c3", "data.allow_leaks=true"}), "accepted");
}

TEST_F(Leaks, AModelMayPredictItsInputsOrBeWeighedByItsTarget) {
  EXPECT_EQ(verdict({"model.loss.target=x"}), "accepted");
  EXPECT_EQ(verdict({"features.y.from='c{1..3}'"}), "accepted");
  EXPECT_EQ(verdict({"features.w={type='number', from='The Label'}", "model.loss.weight=w"}),
            "accepted");
  EXPECT_EQ(verdict({"data.window={length=1}", "features.x.from=['c1', 'The Label']"}), "accepted");
  EXPECT_THAT(verdict({"data.window={length=1}", "features.x.from=['c1', 'The Label']",
                       "features.y.rows=last"}),
              HasSubstr("would read its own target"));
}

TEST_F(Leaks, ATargetsGapsAreNotFilledWithItsMean) {
  EXPECT_THAT(verdict({"features.y.on_missing=mean"}), HasSubstr("made-up answers"));
}

TEST_F(Leaks, AnEvaluationFileThatTrainingReadsIsRefusedByAnyPath) {
  write("data/b.csv", "c1,c2,c3,The Label\n1,2,3,0\n4,5,7,1\n");
  fs::create_directory_symlink(folder / "data", folder / "linked");
  fs::create_hard_link(folder / "data/b.csv", folder / "hard.csv");
  EXPECT_EQ(verdict({"data.eval=data/b.csv"}), "accepted");
  for (const char* train : {"data", "data/*.csv", "linked"}) {
    for (const char* eval : {"data/b.csv", "data/../data/b.csv", "linked/b.csv", "hard.csv"}) {
      EXPECT_THAT(verdict({fmt::format("data.train={}", train), fmt::format("data.eval={}", eval)}),
                  HasSubstr("scored on rows that it trains on"))
          << train << " " << eval;
    }
  }
  EXPECT_THAT(verdict({"data.train=['data', 'hard.csv']", "data.holdout={fraction=0.5}"}),
              HasSubstr("has one file as both"));
}

TEST_F(Leaks, SoIsACopyUnlessItHasNoRows) {
  fs::copy(folder / "data/a.csv", folder / "copy.csv");
  EXPECT_EQ(verdict({"data.eval=copy.csv"}), "accepted");
  EXPECT_THAT(survey.warnings, Contains(HasSubstr("the scores are of the training rows")));
  write("more.csv", "c1,c2,c3,The Label\n7,8,9,0\n");
  EXPECT_THAT(verdict({"data.train=['data', 'more.csv']", "data.eval=copy.csv"}),
              HasSubstr("copy.csv, a copy of"));
  EXPECT_THAT(verdict({"data.train=['data', 'copy.csv']", "data.holdout={fraction=0.5}"}),
              HasSubstr("has one file as both"));
  write("data/b.csv", "c1,c2,c3,The Label\n");
  write("data/c.csv", "c1,c2,c3,The Label\n");
  EXPECT_EQ(verdict({"data.train=data", "data.holdout={fraction=0.5}"}), "accepted");
}

TEST_F(Leaks, OnlyACopyOfEveryFileAsksForTheScoresOfTrainingData) {
  const auto table = [](int first, int rows) {
    std::string text = "c1,c2,c3,The Label\n";
    for (int row = 0; row < rows; ++row) text += fmt::format("{},2,3,0\n", first + row);
    return text;
  };
  const Settings both{"data.train=train", "data.eval=eval"};
  // More files than are searched for a single copy, and one of a single row.
  for (int i = 0; i < 600; ++i) {
    write(fmt::format("train/{}.csv", i), table(1000 + (2 * i), i == 0 ? 1 : 2));
    write(fmt::format("eval/{}.csv", 599 - i), table(1000 + (2 * i), i == 0 ? 1 : 2));
  }
  EXPECT_EQ(verdict(both), "accepted");
  EXPECT_THAT(survey.warnings, Contains(HasSubstr("data.eval is a copy of data.train")));

  // The counts of files and of bytes stay equal.
  write("eval/7.csv", table(9000, 2));
  EXPECT_THAT(verdict(both), HasSubstr(", a copy of"));
  write("eval/7.csv", table(1002, 2));
  EXPECT_THAT(verdict(both), HasSubstr(", a copy of"));
}

TEST_F(Leaks, AJobThatAsksForTheScoresOfItsTrainingDataIsToldSo) {
  EXPECT_EQ(verdict({"data.eval=data/a.csv"}), "accepted");
  EXPECT_THAT(survey.notes, Contains(HasSubstr("the scores are of the training rows")));
}

TEST_F(Leaks, AnArchiveNeedsAPartForEvaluation) {
  const Settings both{"data.train=a.npz", "data.eval=a.npz", "features.x.from=x",
                      "features.y.from=y"};
  write_archive({"x_train", "y_train", "x_test", "y_test"});
  EXPECT_EQ(verdict(both), "accepted");
  write_archive({"x_train", "y_train"});
  EXPECT_THAT(verdict(both), HasSubstr("scored on rows that it trains on"));
  write_archive({"x_train", "y_train", "x_Test", "y_Test"});
  EXPECT_THAT(verdict(both), HasSubstr("has no part called"));

  write_archive({"x_train", "y_train", "x_dev", "y_dev"});
  Settings named{"data.train={x='a.npz:x_train', y='a.npz:y_train'}",
                 "data.eval={x='a.npz:x_dev', y='a.npz:y_dev'}", "features.x.from=x",
                 "features.y.from=y"};
  EXPECT_EQ(verdict(named), "accepted");
  EXPECT_EQ(survey.train_examples, 2);
  EXPECT_EQ(survey.eval_examples, 3);
  named.emplace_back("data.eval={x='a.npz:x_train', y='a.npz:y_train'}");
  EXPECT_THAT(verdict(named), HasSubstr("scored on rows that it trains on"));
}

}  // namespace
}  // namespace holdfast::leaks_test
