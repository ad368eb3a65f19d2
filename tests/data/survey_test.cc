#include "tests/data/source_test.h"

namespace holdfast::survey_test {
namespace {

namespace fs = std::filesystem;

class Survey : public SourceTest {
 protected:
  std::vector<float> ids_in(std::string_view source) {
    return read_all(surveyed(load(fmt::format("train = {}", source)))).columns[0].numbers;
  }
};

TEST_F(Survey, FindsFilesFoldersGlobsAndShards) {
  write("d[1]/part-00000-of-00002.rec", record(0));
  write("d[1]/part-00001-of-00002.rec", record(1));
  write("d[1]/sub/deep/caf\xE9 100%\n.rec", record(2));
  for (const char* stray : {"_SUCCESS", ".DS_Store", "Thumbs.db", "README.md", ".git/HEAD"}) {
    write(fmt::format("d[1]/{}", stray), "\x01\x02");
  }
  write("d[1]/unwritten", "");
  EXPECT_THAT(ids_in("'d[1]/'"), ElementsAre(0, 1, 2));
  EXPECT_THAT(survey.notes, Contains(HasSubstr("passed over 6 empty or stray files")));
  EXPECT_THAT(ids_in("'d[1]/part-*'"), ElementsAre(0, 1));
  EXPECT_THAT(ids_in("'d*/**/*.rec'"), ElementsAre(0, 1, 2));
  EXPECT_THAT(ids_in("'d[1]/part-00001-of-00002.rec'"), ElementsAre(1));
  fs::rename(folder / "d[1]", folder / "d");
  EXPECT_THAT(ids_in("['d/sub', 'd/part@2.rec', 'd/part-00000*']"), ElementsAre(2, 0, 1));
  EXPECT_THAT(survey.warnings, ElementsAre(HasSubstr("1 file more than once")));
}

TEST_F(Survey, ReportsEveryProblemAtOnce) {
  write("train/part-00000-of-00002", record(0));
  write("marked/_SUCCESS", "");
  EXPECT_THAT(
      refusal(load("train = 'train'\neval = ['trian', 'train/*.gz', 'train/part@2', 'marked']",
                   "id = { type = 'number', from = 'idd' }")),
      AllOf(HasSubstr("5 problems"),
            HasSubstr("trian does not exist; the nearest path that exists is " +
                      (folder / "train").string()),
            HasSubstr("*.gz matches no file"), HasSubstr("part-00001-of-00002"),
            HasSubstr("marked has no data file"),
            HasSubstr(R"(has no key or column "idd"; the nearest is "id")")));
}

TEST_F(Survey, JudgesEvaluationDataByWhatTrainingDataTaught) {
  const auto pet = [](const std::string& name) {
    return framed(keyed("id", int_list({0})) + keyed("pet", bytes_list({name})));
  };
  write("train", pet("cat") + pet("dog"));
  write("eval", pet("dog") + pet("cow"));
  Job job =
      load("train = 'train'\neval = 'eval'", "id = { type = 'number' }\npet = { type = 'class' }");
  EXPECT_THAT(error_of([&] { survey_data(job, std::array{Split::eval}); }),
              AllOf(HasSubstr("data.eval: "), HasSubstr(R"("cow", which is not among)")));
}

TEST_F(Survey, RefusesDataWithNoExample) {
  write("train", "");
  EXPECT_THAT(refusal(load()), HasSubstr("/train has no records"));
  write("train", records(0, 3));
  EXPECT_THAT(refusal(load("train = 'train'\nholdout = 0.001")), HasSubstr("raise its fraction"));
  write("train", framed(keyed("id", int_list({}))));
  EXPECT_THAT(refusal(load("train = 'train'", "id = { type = 'number', on_missing = 'skip' }")),
              HasSubstr("there is no example"));
}

TEST_F(Survey, NamesTheFilesThatDiffer) {
  for (const char* name : {"a", "b", "c"}) write(fmt::format("train/{}", name), record(*name));
  const Job saved = surveyed(load());
  const std::vector<FileStamp> stamps = survey.train_files;
  const auto comparison = [&](std::string_view data) {
    const Job found = surveyed(load(data));
    return error_of([&] {
      require_same_files(saved.data.train, found.data.train);
      require_same_data(stamps, survey.train_files);
    });
  };
  write("train/b", record(1));
  EXPECT_THAT(comparison("train = 'train'"), HasSubstr("train/b has changed. "));
  write("train/b", record('b'));
  fs::rename(folder / "train", folder / "moved");
  EXPECT_EQ(comparison("train = 'moved'"), "accepted");
  fs::remove(folder / "moved/a");
  write("moved/d", record(1));
  EXPECT_THAT(
      comparison("train = 'moved'"),
      AllOf(HasSubstr("moved/d is new"), HasSubstr("train/a is gone"), Not(HasSubstr("changed"))));
}

TEST_F(Survey, LeavesUrlsAsTheyAre) {
  EXPECT_THAT(load("train = ['gs://bucket/a/../b*']").data.train.patterns,
              ElementsAre("gs://bucket/a/../b*"));
}

}  // namespace
}  // namespace holdfast::survey_test
