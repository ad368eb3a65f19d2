#include <algorithm>
#include <cmath>

#include "core/base/random.h"
#include "tests/data/source_test.h"

namespace holdfast::holdout_test {
namespace {

using Ids = std::vector<float>;

class Holdouts : public SourceTest {
 protected:
  /// `row` gets each id.
  static std::string table(int first, int count, const std::string& header = "id,x\n",
                           std::string_view row = "{},some words\n") {
    std::string text = header;
    for (int id = first; id < first + count; ++id) text += fmt::format(fmt::runtime(row), id);
    return text;
  }

  static Ids held_by(const Job& job) { return read_all(job, Split::eval).columns[0].numbers; }
  Ids held_of(std::string_view source, std::string_view more_features = "") {
    return held_by(surveyed(load(fmt::format("train = {}\nholdout = 0.2", source),
                                 fmt::format("id = {{ type = 'number' }}\n{}", more_features))));
  }
};

TEST_F(Holdouts, StayWhenTheFileIsSavedOtherwise) {
  constexpr int kRows = 40'000;  // Several blocks.
  const std::string plain = table(0, kRows);
  write("rows.csv", plain);
  const Ids held = held_of("'rows.csv'");
  EXPECT_NEAR(held.size(), 8000, 40);

  std::string wide = "\xFF\xFE";
  for (const char letter : plain) wide.append({letter, '\0'});
  for (const auto& [name, bytes] : std::vector<std::pair<std::string, std::string>>{
           {"rows.csv.gz", gzipped(plain)},
           {"rows.txt", wide},
           {"rows.tsv", table(0, kRows, "x\tid\n", "some words\t{}\n")},
           {"rows.csv",
            table(0, kRows, "\xEF\xBB\xBFid,x\r\n", "\"{}\",\"some words\"\r\n\r\n")}}) {
    write("copy/" + name, bytes);
    EXPECT_TRUE(held_of("'copy/" + name + "'") == held) << name;
  }
}

TEST_F(Holdouts, StayWhenFeaturesFilesOrRowsAreAdded) {
  write("days/day_2.csv", table(0, 500));
  const Ids held = held_of("'days/day_2.csv'");
  EXPECT_EQ(held_of("'days/day_2.csv'", "x = { type = 'id' }"), held);

  write("days/day_1.csv", table(1000, 500));
  write("days/day_2.csv", table(0, 700));
  for (const char* source :
       {"'days'", "'days/day_*.csv'", "['days/day_2.csv', 'days/day_1.csv']"}) {
    Ids ids = held_of(source);
    EXPECT_FALSE(std::ranges::all_of(
        held, [&](float id) { return std::ranges::count(ids, id + 1000) > 0; }));
    std::erase_if(ids, [](float id) { return id >= 500; });
    EXPECT_EQ(ids, held) << source;
  }
}

TEST_F(Holdouts, TakeTheirShareOfFilesOfOneRecord) {
  for (int id = 0; id < 500; ++id) write(fmt::format("cases/{}/scan.rec", id), record(id));
  EXPECT_NEAR(held_of("'cases'").size(), 100, 30);
}

TEST_F(Holdouts, StayWhenAJobsFileIsRenamed) {
  write("a.csv", table(0, 500));
  const Job first = surveyed(load("train = 'a.csv'\nholdout = 0.2"));
  const Ids held = held_by(first);
  const std::vector<FileStamp> stamps = survey.train_files;
  std::filesystem::rename(folder / "a.csv", folder / "b.csv");
  Job next = load("train = 'b.csv'\nholdout = 0.2");
  next.data.train.last_listing = first.data.train.listing;
  EXPECT_EQ(held_by(surveyed(next)), held);
  EXPECT_NO_THROW(require_same_data(stamps, survey.train_files));
}

TEST_F(Holdouts, OfTheLastRowsFollowTheNumbersInNames) {
  for (int day = 1; day <= 12; ++day) {
    write(fmt::format("days/day_{:0{}}.csv", day, day == 9 ? 3 : 1), table(day, 1));
  }
  const std::string last = "\nholdout = { fraction = 0.34, by = 'last' }";
  EXPECT_THAT(held_by(surveyed(load("train = 'days'" + last))), ElementsAre(9, 10, 11, 12));
  EXPECT_THAT(held_by(surveyed(load("train = 'd*/day_*'" + last))), ElementsAre(9, 10, 11, 12));
  EXPECT_THAT(held_by(surveyed(load("train = 'days'\nfile_order = 'bytes'" + last))),
              ElementsAre(5, 6, 7, 8));
}

// Each count is held to four deviations of what drawing the rows at random would give.
TEST_F(Holdouts, AgreeWithARandomSplitOnAnyTable) {
  constexpr std::uint64_t kTables = 60;
  double sum_of_errors = 0;
  for (std::uint64_t seed = 0; seed < kTables; ++seed) {
    SCOPED_TRACE(seed);
    RandomStream random{RandomKey(seed)};
    const std::size_t count = 300 + random.below(3000);
    const std::uint64_t kinds = 1 + random.below(4);
    const double fraction = 0.1 + (0.4 * random.uniform());
    const double positives = 0.1 + (0.8 * random.uniform());
    std::vector<std::pair<int, std::uint64_t>> rows;
    for (std::size_t row = 0; row < count; ++row) {
      const bool label = seed % 3 == 0 ? row % 2 == 0 : random.uniform() < positives;
      rows.emplace_back(label ? 1 : 0, random.below(kinds));
    }
    if (seed % 3 == 1) std::ranges::sort(rows);
    std::string text = "id,x\n";
    double labels = 0;
    for (const auto& [label, kind] : rows) {
      text += fmt::format("{},kind {}\n", label, kind);
      labels += label;
    }
    const std::string name = fmt::format("table_{}.csv", seed);
    write(name, text);

    const Ids held =
        held_by(surveyed(load(fmt::format("train = '{}'\nholdout = {}", name, fraction),
                              "id = { type = 'number' }\nx = { type = 'id' }")));
    const auto error = [&](double found, double of) {
      return (found - (of * fraction)) / std::sqrt(of * fraction * (1 - fraction));
    };
    const auto held_labels = static_cast<double>(std::ranges::count(held, 1.0F));
    const auto held_rows = static_cast<double>(held.size());
    const auto all_rows = static_cast<double>(count);
    EXPECT_NEAR(error(held_rows, all_rows), 0, 4);
    EXPECT_NEAR(error(held_labels, labels), 0, 4);
    EXPECT_NEAR(error(held_rows - held_labels, all_rows - labels), 0, 4);
    EXPECT_EQ(held.size() + survey.train_examples, count);
    sum_of_errors += error(held_labels, labels);
  }
  EXPECT_NEAR(sum_of_errors / std::sqrt(kTables), 0, 4);
}

}  // namespace
}  // namespace holdfast::holdout_test
