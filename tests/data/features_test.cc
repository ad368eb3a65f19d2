#include <algorithm>
#include <cmath>

#include "core/job/features.h"
#include "tests/data/source_test.h"

namespace holdfast::features_test {
namespace {

using testing::FloatEq;

class Features : public SourceTest {
 protected:
  /// A record for each of `rest`, which is all that it has beside its id. The feature is `x`.
  Job job_of(std::string_view feature, const std::vector<std::string>& rest,
             std::string_view data = "") const {
    std::string bytes;
    for (const std::string& keys : rest) bytes += framed(keyed("id", int_list({0})) + keys);
    write("train", bytes);
    return load(fmt::format("train = 'train'\n{}", data),
                fmt::format("id = {{ type = 'number' }}\nx = {{ {} }}", feature));
  }
  Column column_of(std::string_view feature, const std::vector<std::string>& rest) {
    return read_all(surveyed(job_of(feature, rest))).columns[1];
  }

  static std::string x(const std::vector<float>& values) { return keyed("x", float_list(values)); }
  static std::string named(const std::string& name) { return keyed("x", bytes_list({name})); }
};

TEST_F(Features, NumbersAreFilledDividedAndTransformed) {
  EXPECT_THAT(column_of("type = 'number', from = 'k{1..3}', on_missing = 6, divide_by = 2, "
                        "transform = 'signed_log1p'",
                        {keyed("k1", int_list({-4})) + keyed("k2", float_list({NAN})) +
                         keyed("k3", float_list({}))})
                  .numbers,
              ElementsAre(FloatEq(-std::log(3)), FloatEq(std::log(4)), FloatEq(std::log(4))));
}

TEST_F(Features, StatisticsAreLearntForEachPlace) {
  const std::vector rows{x({1, 5}), x({NAN, 90}), x({3, 5})};
  const std::string feature = "type = 'number', shape = [2], on_missing = 'skip', normalize = ";
  EXPECT_THAT(column_of(feature + "'min_max'", rows).numbers, ElementsAre(0, 0, 1, 0));
  const Job job = surveyed(job_of(feature + "'standard'", rows));
  EXPECT_THAT(read_all(job).columns[1].numbers, ElementsAre(-1, 0, 1, 0));
  EXPECT_THAT(job_from_json(to_json(job), "a copy").features[1].learnt.value().offsets,
              ElementsAre(2, 5));
  EXPECT_NO_THROW(require_resumable(job, job_of(feature + "'standard'", rows)));
}

TEST_F(Features, StatisticsIgnoreTheHoldout) {
  const Job job = surveyed(job_of("type = 'number', normalize = 'standard'",
                                  {x({1}), x({3}), x({100}), x({200})},
                                  "holdout = { fraction = 0.5, by = 'last' }"));
  EXPECT_THAT(read_all(job, Split::eval).columns[1].numbers, ElementsAre(98, 198));
}

TEST_F(Features, GapsGetTheMeanOrMedianOfTheTrainingRows) {
  const std::vector rows{x({1, 10}), x({NAN, 30}), x({2, NAN}), x({9, 80}), x({500, NAN})};
  const auto job_with = [&](const std::string& keys) {
    const Job job = surveyed(job_of("type = 'number', shape = [2], " + keys, rows,
                                    "holdout = { fraction = 0.2, by = 'last' }"));
    Job copy = job_from_json(to_json(job), "a copy");
    copy.data = job.data;
    return copy;
  };
  const Job mean = job_with("on_missing = 'mean'");
  EXPECT_THAT(read_all(mean).columns[1].numbers, ElementsAre(1, 10, 4, 30, 2, 40, 9, 80));
  EXPECT_THAT(read_all(mean, Split::eval).columns[1].numbers, ElementsAre(500, 40));

  const Job median = job_with("on_missing = 'median', divide_by = 2, normalize = 'standard'");
  EXPECT_THAT(median.features[1].learnt.value().fills, ElementsAre(2, 30));
  EXPECT_THAT(median.features[1].learnt.value().offsets, ElementsAre(1.75, 18.75));

  EXPECT_THAT(refusal(job_of("type = 'number', on_missing = 'mean'", {x({NAN})})),
              HasSubstr("has nothing to go by"));
  EXPECT_THAT(error_of([&] { job_of("type = 'class', on_missing = 'median'", rows); }),
              HasSubstr("only for a number"));
}

TEST_F(Features, TheMedianOfMoreValuesThanAreKeptIsClose) {
  // Wide records leave room for few values at each place.
  constexpr std::size_t kWidth = 32'768;
  std::vector<std::string> rows;
  rows.reserve(201);
  for (int row = 0; row <= 200; ++row)
    rows.push_back(x(std::vector(kWidth, static_cast<float>(row * row))));
  const Job job = surveyed(job_of("type = 'number', shape = [32768], on_missing = 'median'", rows,
                                  "split_files = false"));
  std::vector<double> fills = job.features[1].learnt.value().fills;
  std::ranges::sort(fills);
  EXPECT_NEAR(fills[kWidth / 2], 100 * 100, 500);
}

TEST_F(Features, SequencesKeepTheirLengths) {
  const Column column = column_of("type = 'number', shape = [-1, 2], on_missing = 9",
                                  {keyed_steps("x", {float_list({1, 2}), ""}), "", x({3, 4}),
                                   keyed_steps("x", {int_list({5, 6})})});
  EXPECT_THAT(column.lengths, ElementsAre(2, 0, 1, 1));
  EXPECT_THAT(column.numbers, ElementsAre(1, 2, 9, 9, 3, 4, 5, 6));
  EXPECT_THAT(column_of("type = 'number', shape = [-1, 2], from = ['a', 'b']",
                        {keyed("a", int_list({1, 2})) + keyed("b", int_list({3, 4}))})
                  .numbers,
              ElementsAre(1, 3, 2, 4));
}

TEST_F(Features, ClassesAreCountedNamedMappedOrLearnt) {
  const std::vector pets{named("dog"), named("cat"), named("dog.")};
  EXPECT_THAT(column_of("type = 'class', count = 3", {x({2}), named("1")}).classes,
              ElementsAre(2, 1));
  EXPECT_THAT(column_of("type = 'class', names = ['dog.', 'dog', 'cat']", pets).classes,
              ElementsAre(1, 2, 0));
  EXPECT_THAT(column_of("type = 'class', values = { cat = 1, dog = 0, 'dog.' = 0 }", pets).classes,
              ElementsAre(0, 1, 0));
  EXPECT_THAT(column_of("type = 'class', count = 3", pets).classes, ElementsAre(1, 0, 2));
  EXPECT_THAT(
      class_names(surveyed(job_of("type = 'class'", {x({10}), x({-1}), x({9})})).features[1]),
      ElementsAre("-1", "9", "10"));
}

TEST_F(Features, EveryFolderIsAClassEvenIfTheSampleMissesIt) {
  for (int label = 1000; label < 1600; ++label) {
    write(fmt::format("train/c{}/file", label),
          framed(keyed("id", int_list({0})) + named(fmt::format("c{}", label))));
  }
  const Job job =
      surveyed(load("train = 'train'", "id = { type = 'number' }\nx = { type = 'class' }"));
  EXPECT_EQ(class_count(job.features[1]), 600);
}

TEST_F(Features, PassthroughsKeepTheirTypes) {
  std::vector<std::string> values;
  for (const Cell& cell :
       column_of("type = 'passthrough'",
                 {named("007"), keyed("x", int_list({1LL << 60})), x({0.5, NAN}), ""})
           .cells) {
    values.push_back(fmt::format("{} {}", static_cast<int>(cell.type), cell.value));
  }
  EXPECT_THAT(values, ElementsAre("1 007", "2 1152921504606846976", "2 [0.5,null]", "0 "));
}

TEST_F(Features, ARecordThatDoesNotFitIsNamed) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"type = 'number'", x({1, 2}), "has 2 values, but features.x.shape is []"},
      {"type = 'number'", x({NAN}), "has no value"},
      {"type = 'number', on_missing = 0", x({INFINITY}), "is infinite"},
      {"type = 'number'", named("a\n"), R"(holds the text "a\x0a")"},
      {"type = 'number', transform = 'log1p'", x({-1}), "is -1 or less"},
      {"type = 'number', shape = [-1, 2]", x({1, 2, 3}), "has 3 values"},
      {"type = 'number', shape = [-1, 2]",
       keyed_steps("x", {float_list({1}), float_list({2, 3, 4})}), "has 4 values in 2 steps"},
      {"type = 'number', shape = [3, 2]",
       keyed_steps("x", {float_list({1, 2}), float_list({3, 4, 5}), float_list({6})}),
       "has lists of unequal length, but features.x.shape is [3, 2]"},
      {"type = 'class', count = 2", x({-1}), R"(is "-1", but features.x.count is 2)"},
      {"type = 'class', names = ['a', 'b']", named("c"), R"(is "c", which is not among)"},
      {"type = 'image', height = 1, width = 1", x({1}), "does not hold one image file"},
  };
  for (const auto& [feature, keys, message] : cases) {
    EXPECT_THAT(refusal(job_of(feature, {keys})), HasSubstr("train, offset 0: \"x\" " + message));
  }
}

TEST_F(Features, DamagedRecordsAreSkippedUpToTheLimit) {
  const std::vector rows{x({1}), x({1, 2}), x({2}), x({3, 4})};
  EXPECT_THAT(refusal(job_of("type = 'number'", rows, "max_bad_records = 1")),
              HasSubstr("2 of 4 records in data.train cannot be used"));
  Job job = surveyed(job_of("type = 'number'", rows, "max_bad_records = 2"));
  EXPECT_THAT(survey.warnings,
              ElementsAre(HasSubstr("2 of 4 records in data.train will be skipped")));
  const Batch batch = read_all(job);
  EXPECT_EQ(batch.omitted.damaged, 2);
  EXPECT_THAT(batch.gaps, ElementsAre(1, 2));
  job.data.max_bad_records = 0;
  EXPECT_THAT(error_of([&] { read_all(job); }),
              HasSubstr(fmt::format("train, offset {}: ",
                                    framed(keyed("id", int_list({0})) + rows[0]).size())));
}

TEST_F(Features, KeysThatContradictEachOtherAreRefused) {
  for (const auto& [feature, message] : std::map<std::string, std::string>{
           {"type = 'number', from = ['a', 'b'], shape = [3]", "cannot fill evenly"},
           {"type = 'number', from = 'a{3..1}'", "a rising range"},
           {"type = 'number', shape = [3, -1]", "not -1"},
           {"type = 'number', on_missing = 'drop'",
            R"("error", "skip", "mean", "median" or a number)"},
           {"type = 'class', count = 2, names = ['a', 'b', 'c']", "names 3 classes"},
           {"type = 'class', count = 2, on_missing = 2", "the number of a class"},
           {"type = 'image', height = 1, width = 1, channels = 2", "1 or 3"},
           {"type = 'passthrough', on_missing = 0", "does not apply"}}) {
    EXPECT_THAT(error_of([&] { job_of(feature, {}); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace holdfast::features_test
