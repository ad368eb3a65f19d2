#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <random>

#include "core/job/job_file.h"
#include "tests/support/job_test.h"

namespace holdfast::proposed_job_test {
namespace {

using Texts = std::vector<std::string>;

class ProposedJob : public JobTest {
 protected:
  /// From 0 to below `bound`.
  int draw(int bound) { return static_cast<int>(random_() % static_cast<unsigned>(bound)); }
  /// From -1 to 1.
  double noise() { return (draw(2001) - 1000) / 1000.0; }

  void write_table(const std::string& header, int rows, const std::function<std::string(int)>& row,
                   const std::string& name = "a.csv") {
    std::string table = header + "\n";
    for (int number = 0; number < rows; ++number) table += row(number) + "\n";
    write_file(path(name), table);
  }

  /// Saves all of standard output as the job, in another folder than the data.
  std::string propose(const std::string& arguments) {
    std::string text = run("holdfast inspect " + arguments).output();
    std::filesystem::create_directories(path("jobs"));
    write_file(path("jobs/proposed.toml"), text);
    job_ = load_job(path("jobs/proposed.toml"));
    return text;
  }

  /// The features that read `column`.
  Texts readers_of(const std::string& column) const {
    Texts names;
    for (const FeatureSpec& feature : job_.features) {
      const Texts from = feature.from.empty() ? Texts{feature.name} : feature.from;
      if (std::ranges::count(from, column) == 0) continue;
      const bool is_copied = std::holds_alternative<PassthroughFeature>(feature.kind);
      names.push_back(is_copied ? "(passthrough)" : feature.name);
    }
    return names;
  }

  void check() { run("holdfast check jobs/proposed.toml"); }
  void train() { run("holdfast train jobs/proposed.toml --model-dir out --workers 1"); }

  double score(const std::string& metric) const {
    for (const auto& [name, value] : result().eval) {
      if (name == metric) return value;
    }
    return NAN;
  }

 private:
  std::mt19937 random_{1};
  Job job_;
};

TEST_F(ProposedJob, LearnsTwoClassesFromASortedTableWithMixedCodesAndGaps) {
  write_table("PassengerId,Name,Sex,Age,Ticket,Cabin,Ship,Alive,Survived", 900, [&](int row) {
    const bool survived = row >= 550;
    const bool is_female = draw(10) < (survived ? 9 : 1);
    const int ticket = draw(600);
    return fmt::format(R"({},"Doe, No. {}",{},{},{}{},{},Titanic,{},{})", row + 1, row,
                       is_female ? "female" : "male",
                       draw(5) == 0 ? "" : std::to_string(1 + draw(70)),
                       ticket % 4 == 0 ? "PC " : "", 17'000 + ticket,
                       draw(4) == 0 ? fmt::format("C{}", draw(150)) : "", survived ? "yes" : "no",
                       survived ? 1 : 0);
  });
  EXPECT_THAT(propose("a.csv --target survived"), HasSubstr(R"(Left out: "Alive" matches)"));
  EXPECT_THAT(readers_of("PassengerId"), ElementsAre("(passthrough)"));
  EXPECT_THAT(readers_of("Name"), ElementsAre("(passthrough)"));
  EXPECT_THAT(readers_of("Ticket"), ElementsAre("ids"));
  EXPECT_THAT(readers_of("Age"), ElementsAre("gaps", "numbers"));
  EXPECT_THAT(readers_of("Ship"), IsEmpty());
  EXPECT_THAT(readers_of("Alive"), IsEmpty());
  train();
  EXPECT_EQ(result().skipped, 0);
  EXPECT_EQ(result().ended_by, EndedBy::early_stopping);
  // Sex alone gives 0.9, and nothing else helps.
  EXPECT_NEAR(score("auc"), 0.9, 0.07);
}

TEST_F(ProposedJob, LearnsALargeQuantityFromRowsThatAllHaveGaps) {
  write_table("Order,area,frontage,alley,pool,postcode,price", 1500, [&](int row) {
    const int area = 500 + draw(2500);
    const int district = draw(20);
    return fmt::format("{},{},{},{},{},{},{:.0f}", row + 1, area,
                       draw(6) == 0 ? "unknown" : std::to_string(20 + draw(100)),
                       row % 2 == 0 ? "NA" : "paved",
                       row % 2 == 0 ? std::to_string(draw(500)) : "NA", 50'010 + district,
                       (100.0 * area) + (district % 2 * 80'000) + (10'000 * noise()));
  });
  propose("a.csv --target price");
  EXPECT_THAT(readers_of("Order"), ElementsAre("(passthrough)"));
  EXPECT_THAT(readers_of("postcode"), ElementsAre("categories"));
  EXPECT_THAT(readers_of("frontage"), Contains("numbers"));
  train();
  EXPECT_EQ(result().skipped, 0);
  // The noise gives 5,800, and the mean 82,000.
  EXPECT_THAT(score("rmse"), AllOf(testing::Gt(5000), testing::Lt(10'000)));
}

TEST_F(ProposedJob, LearnsFromNumbersThatAreIds) {
  std::vector<double> effects(500);
  for (double& effect : effects) effect = noise();
  write_table("userId,movieId,rating", 8000, [&](int) {
    const int user = draw(200);
    const int movie = 200 + draw(300);
    return fmt::format("{},{},{:.2f}", user, movie,
                       3 + effects[user] + effects[movie] + (0.3 * noise()));
  });
  propose("a.csv --target rating");
  EXPECT_THAT(readers_of("movieId"), ElementsAre("ids"));
  train();
  // The noise gives 0.17, and the mean 0.83.
  EXPECT_LT(score("rmse"), 0.27);
}

TEST_F(ProposedJob, LearnsSeveralClassesFromDatesAndSkipsRowsWithoutOne) {
  write_table("when,size,shift", 1000, [&](int row) {
    const int hour = draw(24);
    const Texts shifts{"None", "early", "late"};
    return fmt::format(
        "{},{},{}",
        row % 100 == 1 ? "NA" : fmt::format("{}/{}/2024 {}:30", 1 + draw(28), 1 + draw(12), hour),
        noise(), row % 50 == 0 ? "NA" : shifts[hour / 8]);
  });
  EXPECT_THAT(propose("a.csv --target shift"), HasSubstr(R"(names = ["None", "early", "late"])"));
  train();
  EXPECT_GT(score("accuracy"), 0.93);
  EXPECT_GT(result().skipped, 0);
}

TEST_F(ProposedJob, GivesEachKindOfColumnItsFeature) {
  write_table(
      "x,month,income,branch,children,tags,created_at,account,fee,day,ratio,y", 600, [&](int row) {
        return fmt::format("{},{},{:.2f},{:04},{},t{}|t{},{},{},{}.50 kr,0{}/0{}/2024,{},{}",
                           noise(), 1 + draw(12), std::exp(std::pow(noise(), 9) * 9), draw(30),
                           draw(4) == 0 ? "3+" : std::to_string(draw(3)), draw(9), draw(9),
                           1'700'000'000 + draw(30'000'000),
                           400'000'000 + (row * 7919 % 600 * 100'003), draw(9000), 1 + draw(9),
                           1 + draw(9), row == 500 ? "inf" : fmt::to_string(noise()), noise());
      });
  EXPECT_THAT(propose("a.csv --target y"),
              AllOf(HasSubstr(R"(Left out: "fee" holds ")"),
                    HasSubstr(R"(Left out: "day" holds dates that can be read in two ways)"),
                    HasSubstr(R"(created_at = { type = "number", calendar = ["hour")")));
  EXPECT_THAT(readers_of("x"), ElementsAre("numbers"));
  EXPECT_THAT(readers_of("ratio"), ElementsAre("numbers"));
  EXPECT_THAT(readers_of("month"), ElementsAre("codes", "numbers"));
  EXPECT_THAT(readers_of("income"), ElementsAre("skewed"));
  EXPECT_THAT(readers_of("branch"), ElementsAre("categories"));
  EXPECT_THAT(readers_of("children"), ElementsAre("categories"));
  EXPECT_THAT(readers_of("tags"), ElementsAre("lists"));
  EXPECT_THAT(readers_of("account"), ElementsAre("(passthrough)"));
  check();
}

TEST_F(ProposedJob, TellsAnIndexFromAQuantityThatIsSorted) {
  write_table("area,Unnamed: 0,x,y", 400, [&](int row) {
    return fmt::format("{},{},{},{}", 500 + (7 * row), row % 300, noise(), row / 300);
  });
  EXPECT_THAT(propose("a.csv --target y"), HasSubstr("it is a data frame's index"));
  EXPECT_THAT(readers_of("Unnamed: 0"), ElementsAre("(passthrough)"));
  EXPECT_THAT(readers_of("area"), ElementsAre("numbers"));
}

TEST_F(ProposedJob, FindsAHeaderOfNumbers) {
  for (const std::string header : {"0,1,target", "3,7,target"}) {
    write_table(header, 100,
                [&](int row) { return fmt::format("{},{},{}", noise(), noise(), row % 2); });
    const std::string job = propose("a.csv --target target");
    EXPECT_THAT(job, HasSubstr("one of 2 classes, from 100 rows"));
    EXPECT_EQ(job.find("header = true") == std::string::npos, header.starts_with('0'));
  }
}

TEST_F(ProposedJob, FollowsATrendInAQuantityWithALongTail) {
  write_table("date,price", 2000, [&](int) {
    const int year = draw(8);
    const double boom = draw(100) == 0 ? 30 : 1;
    return fmt::format("{}-0{}-1{},{:.1f}", 2015 + year, 1 + draw(9), draw(10),
                       boom * 100 * std::exp((0.3 * year) + (0.05 * noise())));
  });
  EXPECT_THAT(propose("a.csv --target price"), HasSubstr(R"(transform = "log1p")"));
  train();
  // The booms give 0.2, and the mean 1.
  EXPECT_LT(score("loss"), 0.5);
}

TEST_F(ProposedJob, TellsClassesFromQuantitiesUnlessItIsTold) {
  write_table("x,grade,stars,label,total,sign,flag,answer", 600, [&](int) {
    const Texts flags{"1", "1.0", "-1"};
    const Texts answers{"yes", "Yes", "no", "no."};
    return fmt::format("{},{},{},{},{},{},{},{}", noise(), 1 + draw(5), 1 + draw(5), draw(30),
                       draw(30), draw(2) == 0 ? "+" : "-", flags[draw(3)], answers[draw(4)]);
  });
  for (const auto& [arguments, expected] :
       std::map<std::string, std::string>{{"grade", "one of 5 classes"},
                                          {"grade --task regression", "a quantity"},
                                          {"stars", "a quantity"},
                                          {"stars --task classification", "one of 5 classes"},
                                          {"label", "one of 30 classes"},
                                          {"total", "a quantity"},
                                          {"sign", "one of 2 classes"},
                                          {"flag", "one of 2 classes"},
                                          {"answer", "one of 2 classes"}}) {
    const std::string job = propose("a.csv --target " + arguments);
    EXPECT_THAT(job.substr(0, job.find('\n')), HasSubstr(expected)) << arguments;
    check();
  }
}

TEST_F(ProposedJob, KeepsNamesAndPathsAsText) {
  const std::string file = "it \"is\" \\ [1]\n#.csv";
  write_table(
      R"("a""] } #",b\n,"two)"
      "\n"
      R"([train]",größe,numbers,score,c{1..3},d)"
      "\x1b[2J\u009B"
      R"(,"the ""y"" = {}")",
      60,
      [&](int) {
        std::string row;
        for (int column = 0; column < 8; ++column) row += fmt::format("{},", noise());
        return row + (draw(2) == 0 ? R"("say ""no""")" : "\\yes\x07");
      },
      file);
  EXPECT_THAT(
      propose("'" + file + R"(' --target 'the "y" = {}' --log-format json)"),
      AllOf(Not(HasSubstr("\x1b")), Not(HasSubstr("\u009B")), HasSubstr(R"(Left out: "c{1..3}")")));
  for (const char* column : {"a\"] } #", "b\\n", "two [train]", "größe", "numbers", "score"}) {
    EXPECT_THAT(readers_of(column), ElementsAre("numbers")) << column;
  }
  check();
}

TEST_F(ProposedJob, CarriesSettingsAndReadsTheClassesOfTheEvaluationData) {
  write_table("% no header", 50, [&](int row) { return fmt::format("{};c{}", draw(9), row % 2); });
  write_table("1;c2", 9, [&](int row) { return fmt::format("{};c{}", draw(9), row % 2); }, "b.csv");
  EXPECT_THAT(propose("a.csv --target y --set 'data.columns=[x, y]' --set data.comment=% "
                      "--set data.eval=b.csv"),
              AllOf(HasSubstr(R"(names = ["c0", "c1", "c2"])"), Not(HasSubstr("holdout"))));
  check();
  EXPECT_THAT(propose("a.csv --target column_2 --set 'data.holdout={fraction=0.1, by=last}'"),
              HasSubstr(R"(by = "last")"));
  check();
}

TEST_F(ProposedJob, ReadsLibsvm) {
  write_table("+1 1:500", 300, [&](int row) {
    return fmt::format("{} 1:{} 7:{}", row % 2 == 0 ? "+1" : "-1",
                       (row % 2 == 0 ? 500 : 100) + draw(300), noise());
  });
  propose("a.csv --target label");
  train();
  EXPECT_GT(score("accuracy"), 0.95);
}

TEST_F(ProposedJob, RefusesATargetThatCannotBeLearnt) {
  write_table("price,same,name,empty,fee,rare", 200, [&](int row) {
    return fmt::format("{},x,n{},,{} kr,{}", noise(), row, draw(50),
                       row < 4 ? std::to_string(row) : "");
  });
  for (const auto& [arguments, expected] :
       std::map<std::string, std::string>{{"prise", R"(is no column; the nearest is "price")"},
                                          {"same", R"(is "x" in every row)"},
                                          {"name", "has 200 different values in 200 rows"},
                                          {"name --task regression", "is not a number"},
                                          {"price --task classification", "too many for classes"},
                                          {"empty", "is empty in every row"},
                                          {"fee", "write numbers bare"},
                                          {"rare", "has a value in 4 rows"}}) {
    EXPECT_THAT(refusal_of("holdfast inspect a.csv --target " + arguments), HasSubstr(expected));
  }
  write_table("name,y", 20, [&](int row) { return fmt::format("n{},{}", row, row % 2); });
  EXPECT_THAT(refusal_of("holdfast inspect a.csv --target y"),
              HasSubstr(R"(no column to learn "y" from: "name" has another value)"));
  write_table("1,2", 20, [&](int row) { return fmt::format("{},{}", noise(), row % 2); });
  EXPECT_THAT(refusal_of("holdfast inspect a.csv --target y"), HasSubstr("column_1 to column_2"));
}

TEST_F(ProposedJob, PrintsNothingForDamagedRowsUnlessTheyMayBeSkipped) {
  write_table("x,y", 50, [&](int row) {
    return row == 30 ? "1,2,3" : fmt::format("{},{}", noise(), row % 2);
  });
  const Process& refused = run("holdfast inspect a.csv --target y", kBadInput);
  EXPECT_EQ(refused.output(), "");
  EXPECT_THAT(refused.errors(), AllOf(HasSubstr("line 32"), HasSubstr("data.max_bad_records=1")));
  propose("a.csv --target y --set data.max_bad_records=1");
  check();
  run("holdfast inspect a.csv --target y --set data.max_bad_records=1 > /dev/full", kFailed);
}

TEST_F(ProposedJob, IsTheOneInTheTutorial) {
  const std::string page = read_file(HOLDFAST_TUTORIAL);
  const auto between = [&](const std::string& start, const std::string& end) {
    const std::size_t begin = page.find(start) + start.size();
    return page.substr(begin, page.find(end, begin) - begin);
  };
  write_file(path("make.sh"), between("```sh\n", "```"));
  run("sh make.sh");
  std::string job = propose(between("$ holdfast inspect ", " > job.toml"));
  const std::string file = std::filesystem::canonical(path("customers.csv"));
  job.replace(job.find(file), file.size(), "/home/you/customers.csv");
  EXPECT_EQ(job, between("```toml\n", "```"));
  train();
  EXPECT_GT(score("auc"), 0.95);
  write_file(path("new.csv"), between("$ cat > new.csv <<END\n", "END"));
  EXPECT_THAT(run("holdfast predict out --data new.csv --format csv").output(),
              AllOf(HasSubstr(R"("N1","yes")"), HasSubstr(R"("N2","no")")));
}

class ProposedJobOnRealData : public ProposedJob {
 protected:
  void SetUp() override {
    if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
    std::filesystem::create_directory_symlink(std::filesystem::absolute(shared_folder()) / "data",
                                              path("data"));
  }
};

TEST_F(ProposedJobOnRealData, Census) {
  propose("data/adult --target column_15");
  train();
  EXPECT_GE(score("auc"), 0.90);
}

TEST_F(ProposedJobOnRealData, MovieLens) {
  propose("data/movielens/ratings.csv --target rating");
  train();
  // No model does much better than 0.85 stars: less would be in other units.
  EXPECT_THAT(score("rmse"), AllOf(testing::Le(0.92), testing::Gt(0.83)));
}

}  // namespace
}  // namespace holdfast::proposed_job_test
