#include "tests/data/source_test.h"

namespace holdfast::tables_test {
namespace {

class Tables : public SourceTest {
 protected:
  static std::string repeated(std::string_view text, std::size_t count) {
    std::string result;
    for (std::size_t i = 0; i < count; ++i) result += text;
    return result;
  }
  static std::size_t times(std::string_view text, std::string_view part) {
    const std::size_t at = text.find(part);
    return at == std::string_view::npos ? 0 : 1 + times(text.substr(at + 1), part);
  }
  std::string decimals_of(std::string_view table) {
    write("train", table);
    return surveyed(load()).data.table.learnt_decimals;
  }
};

TEST_F(Tables, TeachTheJobTheirDecimalMarkUnlessTheyArePlain) {
  EXPECT_EQ(decimals_of("id,x\n0.5,a\n1.234,b\n"), "");
  EXPECT_EQ(decimals_of("id,x\n\"1,200.5\",a\n"), ".");
  EXPECT_EQ(decimals_of("id;x\n950;1.2\n0,5;1.3\n"), ",");
  EXPECT_EQ(decimals_of("id\tx\n" + repeated("12.000\ta\n", 500) + "0,5\tb\n"), ",");
  const Job job = job_from_json(to_json(surveyed(load())), "the job");
  EXPECT_EQ(job.data.table.learnt_decimals, ",");
  EXPECT_NO_THROW(require_resumable(job, load()));
}

TEST_F(Tables, AreJudgedTogetherWithTheirOtherParts) {
  write("train/a", "id\tx\n12.000\ta\n");
  write("train/b", "id\tx\n950\tb\n");
  EXPECT_THAT(refusal(load()), AllOf(HasSubstr("train/a, line 2"), HasSubstr("data.decimal")));
  write("train/c", "id\tx\n0,5\tc\n");
  EXPECT_THAT(read_all(surveyed(load())).columns[0].numbers, ElementsAre(12'000, 950, 0.5));
  const Job held = load("train = \"train\"\nholdout = { fraction = 0.34, by = \"last\" }");
  EXPECT_THAT(read_all(surveyed(held)).columns[0].numbers, ElementsAre(12'000, 950));
}

TEST_F(Tables, KeepTheirRowsInAJobOfFormat1) {
  write("train", "id\tx\n" + repeated("950\t1\n12.000\t1\n", 5) + "4810\t10\n");
  const Job job = surveyed(stored_job_from_json(to_json(load()), "the job", 1));
  EXPECT_EQ(survey.train_examples, 11);
  EXPECT_EQ(read_all(job).columns[0].numbers.at(1), 12);
}

TEST_F(Tables, AreReadWholeIfACellHidesTheEdgesOfBlocks) {
  write("train",
        "id,note\n" + repeated("1,n\n", 200) + "2,\"" + repeated("3,n\n", 150'000) + "\"\n");
  const Job job = surveyed(load());
  EXPECT_EQ(survey.train_examples, 201);
  EXPECT_EQ(read_all(job).columns[0].numbers.back(), 2);
}

TEST_F(Tables, BlameTheColumnThatIsWrongAndOnlyOnce) {
  const Job job = load("train = \"train\"\neval = \"train\"",
                       "id = { type = \"number\" }\nlabel = { type = \"class\" }");
  write("train", "id,label\n3 kg,no\n4 kg,yes\n5 lb,no\n");
  const std::string message = refusal(job);
  EXPECT_THAT(message, AllOf(HasSubstr(R"(column "id" holds "3 kg")"), Not(HasSubstr("label"))));
  EXPECT_EQ(times(message, "holds"), 1);
  write("train", "id,label\n");
  EXPECT_THAT(refusal(job), HasSubstr("has no records"));
  write("train", "id,label\n1,2,no\n2,3,yes\n");
  EXPECT_EQ(times(refusal(job), "it has 3 cells, not 2"), 1);
  write("train", "id,label\n1,no\n2,no\n");
  EXPECT_THAT(refusal(job), HasSubstr("features.label has 1 distinct value"));
}

TEST_F(Tables, KeepThePlaceOfAnEmptyRowThatCannotBePredicted) {
  write("train", "id,x\n1,a\n,\n2,b\n");
  Job job = load();
  job.data.table.reads_every_row = true;
  const Batch batch = read_all(surveyed(job));
  EXPECT_THAT(batch.columns[0].numbers, ElementsAre(1, 2));
  EXPECT_THAT(batch.gaps, ElementsAre(1));
}

}  // namespace
}  // namespace holdfast::tables_test
