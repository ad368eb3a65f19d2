#include <cmath>
#include <numbers>

#include "data/series/series_dataset.h"
#include "tests/data/source_test.h"

namespace holdfast::series_test {
namespace {

using testing::FloatNear;
using testing::IsEmpty;
using testing::Pointwise;

/// The model reads `x`, and its target is `y`. Both are from the column `v`.
class SeriesTest : public SourceTest {
 protected:
  Job job_of(const Settings& settings = {}) const {
    write("job.toml", R"([data]
train = "a.csv"
window = { length = 2, order_by = "t" }
[features]
x = { type = "number", from = "v" }
y = { type = "number", from = "v" }
[model]
layers = [{ type = "gru", input = "x", units = 1 }]
loss = { type = "mean_squared_error", target = "y" })");
    return load_job(folder / "job.toml", settings);
  }

  std::string refusal_with(const Settings& settings) {
    return error_of([&] { surveyed(job_of(settings)); });
  }

  /// Rows in which both t and v count up.
  static std::string counting(int first, int end, std::string_view more_cells = "") {
    std::string rows;
    for (int t = first; t < end; ++t) rows += fmt::format("{},{}{}\n", t, t, more_cells);
    return rows;
  }

  static std::vector<float> targets(const Job& job, Split split = Split::train) {
    return read_all(job, split).columns.back().numbers;
  }

  Batch forecasts(Job job, bool of_every_window = false) {
    job.data.eval = job.data.train;
    std::erase_if(job.features, [](const FeatureSpec& feature) { return feature.name == "y"; });
    Batch batch;
    open_forecasts(
        job, [&](std::string_view line) { warnings.emplace_back(line); }, of_every_window)
        ->read({.examples = 100}, batch);
    return batch;
  }

  /// A row for each time, in which v counts from 1.
  void write_times(const std::vector<std::string>& times, std::string_view header = "t") const {
    std::string table = fmt::format("{},v\n", header);
    for (std::size_t i = 0; i < times.size(); ++i) table += fmt::format("{},{}\n", times[i], i + 1);
    write("a.csv", table);
  }

  /// The rows of the series in order, with 0 for one that is lacking.
  std::vector<float> filled(Settings settings = {}) {
    settings.insert(settings.end(), {"features.x.on_missing=0", "features.y.on_missing=0"});
    const Batch batch = read_all(surveyed(job_of(settings)));
    std::vector<float> rows(batch.columns[0].numbers.begin(), batch.columns[0].numbers.begin() + 2);
    std::ranges::copy(batch.columns[1].numbers, std::back_inserter(rows));
    return rows;
  }

  std::vector<std::string> warnings;
};

TEST_F(SeriesTest, ShapesFollowFromTheWindow) {
  const Job job = job_of({"data.window.horizon=3", "features.x.from=['v', 'w']",
                          "features.a={type='number', calendar=['hour', 'month'], rows='future'}",
                          "features.b={type='number', rows='last'}", "features.c={type='id'}"});
  const auto shape = [&](std::size_t i) {
    return std::get<NumberFeature>(job.features[i].kind).shape;
  };
  EXPECT_EQ(shape(0), (Shape{3, 4}));
  EXPECT_EQ(shape(1), Shape{1});
  EXPECT_EQ(job.features[2].rows, WindowRows::last);
  EXPECT_EQ(shape(3), (Shape{2, 2}));
  EXPECT_EQ(shape(4), (Shape{3, 1}));
  EXPECT_EQ(to_json(job_from_json(to_json(job), "copy")), to_json(job));
}

TEST_F(SeriesTest, JobsThatCouldNotForecastAreRefused) {
  EXPECT_THAT(refusal_with({"model.layers.gru_1.input=y"}), HasSubstr("the future of \"v\""));
  EXPECT_THAT(refusal_with({"features.x.rows=future"}), HasSubstr("the future of \"v\""));
  EXPECT_THAT(refusal_with({"data.holdout={fraction=0.2, by='hash'}"}), HasSubstr("overlap"));
  EXPECT_THAT(refusal_with({"features.x.shape=[3, 1]"}), HasSubstr("the shape [2, 1]"));
  EXPECT_THAT(refusal_with({"features.c={type='id', rows='past'}"}),
              HasSubstr("would read 2 rows"));
  EXPECT_THAT(error_of([&] { load("train = 'a'", "id = { type = 'number', rows = 'last' }"); }),
              HasSubstr("features.id.rows does not apply"));
}

TEST_F(SeriesTest, WindowsFollowTimeAndStayInTheirSeries) {
  write("a.csv", "t,v,g\n10,3,b\n2,12,a\n9,2,b\n1,11,a\n5,0,short\n");
  write("b.csv", "g,v,t\nb,1,8\na,14,4\na,13,3\n");
  const Job job =
      surveyed(job_of({"data.window.group_by=g", "data.train=" + (folder / "*.csv").string()}));
  const Batch batch = read_all(job);
  EXPECT_THAT(batch.columns[0].numbers, ElementsAre(11, 12, 12, 13, 1, 2));
  EXPECT_THAT(batch.columns[1].numbers, ElementsAre(13, 14, 3));
  EXPECT_EQ(survey.train_examples, 3);
  EXPECT_THAT(survey.warnings, ElementsAre(HasSubstr(R"(the series with g = "short" has 1)")));
}

TEST_F(SeriesTest, HorizonAndStrideCountRows) {
  write("a.csv", "t,v\n" + counting(0, 6) + counting(9, 12));
  EXPECT_THAT(targets(surveyed(job_of(
                  {"data.window.horizon=2", "data.window.stride=3", "data.window.step=none"}))),
              ElementsAre(2, 3, 5, 9));
  EXPECT_THAT(survey.warnings, IsEmpty());
}

TEST_F(SeriesTest, WithoutOrderByTheFilesGiveTheOrder) {
  write("a.csv", "t,v\n3,5\n2,6\n1,7\n1,8\n");
  EXPECT_THAT(targets(surveyed(job_of({"data.window={length=2}"}))), ElementsAre(7, 8));
}

TEST_F(SeriesTest, RowsWithNoPlaceInTimeAreRefusedByTheirLines) {
  const auto refusal_of = [&](std::string_view rows) {
    write("a.csv", fmt::format("t,v\n{}", rows));
    return refusal_with({});
  };
  EXPECT_THAT(refusal_of("1,1\n2,2\n3,3\n2,4\n"),
              AllOf(HasSubstr("line 5: the series has the time \"2\" twice"), HasSubstr("line 3"),
                    HasSubstr("group_by")));
  EXPECT_THAT(refusal_of("1,1\n,2\n3,3\n"), HasSubstr("line 3: \"t\" has no value"));
  EXPECT_THAT(refusal_of("1,1\n2,2\nlater,3\n"), HasSubstr("line 4"));
  EXPECT_THAT(refusal_of("01/02/2024,1\n02/02/2024,2\n03/02/2024,3\n"),
              AllOf(HasSubstr("line 2"), HasSubstr("could be 2024-02-01 or 2024-01-02")));
  EXPECT_THAT(refusal_of("1,1\n2,2\n"), HasSubstr("has 2 rows, fewer than the 3 rows"));
  EXPECT_THAT(refusal_with({"data.window.order_by=tt"}), HasSubstr("the nearest is \"t\""));
}

TEST_F(SeriesTest, AColumnSettlesHowItsTimesAreWritten) {
  for (const char* table :
       {"t,v\n01/02/2024,3\n02/01/2024,1\n13/01/2024,2\n",
        "t,v\n01/02/2024,1\n02/01/2024,3\n01/13/2024,2\n", "t;v\n01.2024;3\n11.2023;1\n12.2023;2\n",
        "t;v\n10,5;3\n-1;1\n9,5;2\n", "t,v\n1700000003,3\n1700000001,1\n1700000002,2\n",
        "t,v\n2024-10-27T02:00+01:00,3\n2024-10-27T02:30+02:00,2\n2024-10-27T00:00Z,1\n",
        "t,v\n202401,3\n202311,1\n202312,2\n", "t,v\n86400000,2\n31536000000,3\n0,1\n"}) {
    write("a.csv", table);
    Job job = surveyed(job_of({"data.window.step=none"}));
    const Batch batch = read_all(job);
    EXPECT_THAT(batch.columns[0].numbers, ElementsAre(1, 2)) << table;
    EXPECT_THAT(batch.columns[1].numbers, ElementsAre(3)) << table;
  }
}

TEST_F(SeriesTest, TimesWithAndWithoutAnOffsetAreRefused) {
  write_times({"2023-07-01 02:00", "2023-07-01T01:00Z", "2023-07-01 04:00"});
  EXPECT_THAT(refusal_with({}), AllOf(HasSubstr("line 3"), HasSubstr("has an offset")));
  EXPECT_THAT(filled({"first_format=1"}), ElementsAre(2, 1, 3));
  EXPECT_THAT(survey.warnings, ElementsAre(HasSubstr("has an offset")));
}

TEST_F(SeriesTest, AModelKeepsItsOrderOfDatesUnlessTheJobGivesOne) {
  write_times({"11/01/2024", "12/01/2024", "13/01/2024"});
  Job job = job_from_json(to_json(surveyed(job_of())), "the model");
  write_times({"02/03/2024", "01/03/2024"});
  EXPECT_THAT(forecasts(job).columns[0].numbers, ElementsAre(2, 1));

  write_times({"01/02/2024", "02/01/2024", "01/31/2024"});
  EXPECT_THAT(error_of([&] { forecasts(job); }), HasSubstr("data.date_order"));
  job.data.date_order = DateOrder::month_first;
  EXPECT_THAT(forecasts(job).columns[0].numbers, ElementsAre(3, 2));
}

TEST_F(SeriesTest, SeveralColumnsMakeOneTime) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> tables{
      {"a,b", {"2024-01-01,22", "2024-01-01,23", "2024-01-02,0", "2024-01-02,2"}},
      {"a,b", {"2024-01-01,23", "2024-01-01,24", "2024-01-02,1", "2024-01-02,3"}},
      {"a,b", {"1/31/24,11:30 PM", "1/31/24,11:45 PM", "2/1/24,12:00 AM", "2/1/24,12:30 AM"}},
      {"a,b", {"2023,11", "2023,12", "2024,1", "2024,3"}},
      {"a,b", {"2023,Nov", "2023,Dec", "2024,Jan", "2024,Mar"}},
      {"a,quarter", {"2023,3", "2023,4", "2024,1", "2024,3"}},
      {"a,b,c", {"2024,2,28", "2024,2,29", "2024,3,1", "2024,3,3"}},
      {"a,b,c,d,e", {"2023,12,31,23,40", "2023,12,31,23,50", "2024,1,1,0,0", "2024,1,1,0,20"}}};
  for (const auto& [header, times] : tables) {
    write_times(times, header);
    std::string list;
    for (const char letter : header) list += letter == ',' ? "','" : std::string(1, letter);
    EXPECT_THAT(filled({fmt::format("data.window.order_by=['{}']", list)}),
                ElementsAre(1, 2, 3, 0, 4))
        << times.front();
  }
}

TEST_F(SeriesTest, ColumnsThatMakeNoTimeStillGiveTheOrder) {
  for (const std::vector<std::string>& times :
       {std::vector<std::string>{"2024,1", "2023,52", "2023,9"},
        {"2024-01-01 09:30,1", "2024-01-01 09:00,7", "2024-01-01 09:00,2"}}) {
    write_times(times, "a,b");
    EXPECT_THAT(filled({"data.window.order_by=['a', 'b']"}), ElementsAre(3, 2, 1));
    EXPECT_THAT(survey.warnings, ElementsAre(HasSubstr("windows count rows")));
  }
}

TEST_F(SeriesTest, AGapIsMissingValues) {
  for (const std::vector<std::string>& times :
       {std::vector<std::string>{"0.1", "0.2", "0.3", "0.5"},
        {"2024-01-31", "2024-02-29", "2024-03-31", "2024-05-31"},
        {"2020-01-01", "2021-01-01", "2022-01-01", "2024-01-01"},
        {"2024-01-01", "2024-01-29", "2024-02-26", "2024-04-22"},
        {"2024-03-30 00:00+01", "2024-03-31 00:00+01", "2024-04-01 00:00+02",
         "2024-04-03 00:00+02"},
        {"2024-10-27 02:00+02", "2024-10-27 02:00+01", "2024-10-27 03:00+01",
         "2024-10-27 05:00+01"},
        {"1700000000", "1700000061", "1700000120", "1700000239"}}) {
    write_times(times);
    EXPECT_THAT(filled(), ElementsAre(1, 2, 3, 0, 4)) << times.front();
    EXPECT_THAT(survey.warnings, ElementsAre(HasSubstr("lacks 1 row")));
  }
  write_times({"2024-01-31", "2024-02-29", "2024-03-31", "2024-05-31"});
  EXPECT_THAT(refusal_with({}),
              AllOf(HasSubstr("line 5: before it the row for 2024-04-30"), HasSubstr("1 month"),
                    HasSubstr(R"(step = "none")"), HasSubstr("features.y.on_missing")));
  EXPECT_THAT(filled({"data.window.step=none"}), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(filled({"first_format=1"}), ElementsAre(1, 2, 3, 4));
}

TEST_F(SeriesTest, ADayOfTheWeekThatNeverHasRowsIsNoGap) {
  std::vector<std::string> days;
  // 2024 began on a Monday.
  for (const int day : {1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 16}) {
    days.push_back(fmt::format("2024-01-{:02}", day));
  }
  write_times(days);
  EXPECT_THAT(filled(), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0, 11));
  EXPECT_THAT(refusal_with({}), HasSubstr("2024-01-15 is lacking, at steps of 1 day except on "
                                          "saturday and sunday"));
  EXPECT_THAT(filled({"data.window.step={every='1 day', except='sunday'}"}),
              ElementsAre(1, 2, 3, 4, 5, 0, 6, 7, 8, 9, 10, 0, 0, 11));

  const Job model = job_from_json(
      to_json(surveyed(job_of({"features.x.on_missing=0", "features.y.on_missing=0"}))), "model");
  write_times({"2024-02-02", "2024-02-05"});
  EXPECT_THAT(forecasts(model).columns[0].numbers, ElementsAre(1, 2));
  write_times({"2024-02-02", "2024-02-06"});
  EXPECT_THAT(forecasts(model).columns[0].numbers, ElementsAre(0, 2));
  write_times({"2024-02-02", "2024-02-03"});
  EXPECT_THAT(error_of([&] { forecasts(model); }),
              HasSubstr(R"("2024-02-03", which does not fit)"));
  write_times({"2024-02-02 08:00", "2024-02-02 09:00"});
  EXPECT_THAT(error_of([&] { forecasts(model); }), HasSubstr("does not fit steps of 1 day"));
  write_times({"7", "8"});
  EXPECT_THAT(error_of([&] { forecasts(model); }), HasSubstr("is not a date"));
}

TEST_F(SeriesTest, UnevenTimesHaveNoGapsUnlessTheJobGivesAStep) {
  write_times({"1", "2", "5", "8"});
  EXPECT_THAT(filled(), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(survey.warnings, ElementsAre(HasSubstr(R"("2" after "1", which does not fit)")));
  EXPECT_THAT(filled({"data.window.step=1"}), ElementsAre(1, 2, 0, 0, 3, 0, 0, 4));
}

TEST_F(SeriesTest, ALackingRowKnowsItsSeriesAndItsTime) {
  const Settings settings{"data.window.order_by=['d', 'h']",
                          "data.window.group_by=g",
                          "features.x.on_missing=mean",
                          "features.y.on_missing=-1",
                          "features.d={type='number', calendar='weekday'}",
                          "features.g={type='class', names=['a', 'b']}",
                          "features.h={type='number'}"};
  const auto batch_with = [&](std::string_view rows) {
    write("a.csv", fmt::format("g,d,h,v\nb,31/01/2024,21,1\nb,31/01/2024,22,2\n{}"
                               "b,01/02/2024,1,6\nb,01/02/2024,2,7\n",
                               rows));
    return read_all(surveyed(job_of(settings)));
  };
  const Batch lacking = batch_with("");
  const Batch empty = batch_with("b,31/01/2024,23,\nb,01/02/2024,0,\n");
  EXPECT_THAT(lacking.columns[2].numbers, ElementsAre(21, 22, 22, 23, 23, 0, 0, 1));
  for (std::size_t i = 0; i < empty.columns.size(); ++i) {
    EXPECT_EQ(lacking.columns[i].numbers, empty.columns[i].numbers) << i;
  }
}

TEST_F(SeriesTest, AHugeGapGivesOnlyTheWindowsAtItsEdges) {
  write_times({"1", "2", "3", "1000000000001", "1000000000002"});
  const Settings settings{"data.window.step=1", "features.x.on_missing=0",
                          "features.y.on_missing=0"};
  EXPECT_THAT(read_all(surveyed(job_of(settings))).columns[0].numbers,
              ElementsAre(1, 2, 2, 3, 3, 0, 0, 0, 0, 4));
  Settings striding = settings;
  striding.emplace_back("data.window.stride=2");
  EXPECT_THAT(targets(surveyed(job_of(striding))), ElementsAre(3, 0, 4));
}

TEST_F(SeriesTest, AStepMustSuitTheWindow) {
  for (const char* step : {"soon", "0 days", "1.5 months", "-1"}) {
    EXPECT_THAT(refusal_with({fmt::format("data.window.step={}", step)}),
                HasSubstr("step must be"));
  }
  EXPECT_THAT(refusal_with({"data.window={length=2, step=1}"}), HasSubstr("needs order_by"));
  EXPECT_THAT(refusal_with({"data.window.step={every='1 week', except='sunday'}"}),
              HasSubstr("a day or less"));
}

TEST_F(SeriesTest, AMissingValueCostsOnlyTheWindowsThatReadIt) {
  write("a.csv", "t,v\n" + counting(0, 3) + "3,\n" + counting(4, 8));
  EXPECT_THAT(refusal_with({}), HasSubstr("line 5: \"v\" has no value, and features.y.on_missing"));
  const Job skipping =
      surveyed(job_of({"features.x.on_missing=skip", "features.y.on_missing=skip"}));
  EXPECT_THAT(targets(skipping), ElementsAre(2, 6, 7));
  EXPECT_EQ(read_all(skipping).omitted.missing, 3);
  EXPECT_THAT(survey.warnings, ElementsAre(HasSubstr("3 of 6 windows")));
  EXPECT_THAT(targets(surveyed(job_of({"data.max_bad_records=1"}))), ElementsAre(2, 6, 7));
  EXPECT_THAT(read_all(surveyed(job_of({"features.x.on_missing=-1", "features.y.on_missing=skip"})))
                  .columns[0]
                  .numbers,
              ElementsAre(0, 1, 2, -1, -1, 4, 4, 5, 5, 6));
}

TEST_F(SeriesTest, AHoldoutCutsAllSeriesAtOneTime) {
  write("a.csv", "t,v,g\n" + counting(0, 12, ",a") + counting(0, 9, ",b"));
  const Settings settings{"data.window.group_by=g", "data.window.horizon=2", "data.holdout=0.33",
                          "features.x.normalize=min_max"};
  const Job job = surveyed(job_of(settings));
  EXPECT_THAT(targets(job), ElementsAre(2, 3, 3, 4, 4, 5, 5, 6, 2, 3, 3, 4, 4, 5, 5, 6));
  EXPECT_THAT(targets(job, Split::eval), ElementsAre(7, 8, 8, 9, 9, 10, 10, 11, 7, 8));
  EXPECT_THAT(job.features[0].learnt.value().scales, ElementsAre(6));
  EXPECT_THAT(survey.notes, Contains(HasSubstr(R"(at steps of 1, held out from "7")")));
}

TEST_F(SeriesTest, AHoldoutByKeySetsWholeSeriesAside) {
  std::string table = "t,v,g\n";
  for (int row = 0; row < 200; ++row) table += fmt::format("{},{},{}\n", row % 5, row / 5, row / 5);
  write("a.csv", table);
  const Job job =
      surveyed(job_of({"data.window.group_by=g", "data.holdout={fraction=0.3, key='g'}"}));
  const std::vector<float> trained = targets(job);
  const std::vector<float> held = targets(job, Split::eval);
  EXPECT_EQ(trained.size() + held.size(), 120);
  for (const float series : held) EXPECT_THAT(trained, Not(Contains(series)));
}

TEST_F(SeriesTest, LanesHoldEveryWindowOnceWhoeverReadsThem) {
  write("a.csv", "t,v\n" + counting(0, 103));
  const Job job = surveyed(job_of());
  const auto epoch = [&](std::uint64_t number) {
    std::vector<float> seen;
    for (std::uint32_t lane = 0; lane < 3; ++lane) {
      SliceRequest request{.lane = LaneId(lane), .lanes = 3, .examples = 17, .from = {number}};
      for (Batch batch; !request.from.dry;) {
        request.from = open_dataset(job, Split::train)->read(request, batch);
        EXPECT_GT(batch.size, 0);
        std::ranges::copy(batch.columns[1].numbers, std::back_inserter(seen));
      }
    }
    return seen;
  };
  std::vector<float> first = epoch(0);
  EXPECT_EQ(first, epoch(0));
  EXPECT_NE(first, epoch(1));
  std::ranges::sort(first);
  EXPECT_EQ(first, targets(job));
}

TEST_F(SeriesTest, AForecastReadsTheLastRowsOfEachSeries) {
  write("a.csv", "t,v,g\n" + counting(0, 5, ",10") + counting(7, 9, ",9") + "1,1,short\n" +
                     "1,1,gap\n2,,gap\n");
  const Settings settings{"data.window.group_by=g", "features.x.on_missing=skip"};
  EXPECT_THAT(forecasts(job_of(settings)).columns[0].numbers, ElementsAre(7, 8, 3, 4));
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr(R"("short" has 1)"), HasSubstr(R"("gap" gets no forecast)")));
}

TEST_F(SeriesTest, AForecastTakesWhatIsKnownOfTheFutureFromTheLastRows) {
  write("a.csv", "t,v,price\n1,1,10\n2,2,20\n3,3,30\n4,,40\n");
  const Batch batch = forecasts(job_of({"features.price={type='number', rows='future'}"}));
  EXPECT_THAT(batch.columns[0].numbers, ElementsAre(40));
  EXPECT_THAT(batch.columns[1].numbers, ElementsAre(2, 3));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(SeriesTest, EveryWindowIsForecastIfItsFutureBeginsWithARow) {
  write_times({"1", "2", "3", "5", "6"});
  EXPECT_THAT(forecasts(job_of({"features.x.on_missing=0"}), true).columns[0].numbers,
              ElementsAre(1, 2, 3, 0, 0, 4));
  warnings.clear();
  EXPECT_THAT(forecasts(job_of({"features.x.on_missing=skip"}), true).columns[0].numbers,
              ElementsAre(1, 2));
  EXPECT_THAT(warnings, Contains(HasSubstr("no forecast for 2 windows")));
}

TEST_F(SeriesTest, ACalendarTakesTheOrderOfDatesFromTheJob) {
  write("train", "id,other\n01/04/2024,a\n");
  const auto sine_of_month = [&](const std::string& data) {
    const Job job =
        surveyed(load("train = 'train'\n" + data, "id = { type = 'number', calendar = 'month' }"));
    return read_all(job).columns[0].numbers.at(0);
  };
  EXPECT_THAT(error_of([&] { sine_of_month(""); }), HasSubstr("set data.date_order"));
  EXPECT_NEAR(sine_of_month("date_order = 'day_first'"), 1, 1e-6);
  EXPECT_NEAR(sine_of_month("date_order = 'month_first'"), 0, 1e-6);
}

TEST_F(SeriesTest, ACalendarNeedsNoWindow) {
  write("train", "id,other\n01/04/2024 18:00,a\n31/12/2023 00:00,b\n");
  const Job job = surveyed(load(R"(train = "train")", R"(id = { type = "number", calendar = [
      "hour", "weekday", "day", "month", "day_of_year"] })"));
  std::vector<float> expected;
  // A Monday that is the 92nd day of a leap year, and a Sunday.
  for (const double phase :
       {0.75, 0.0, 0.0, 0.25, 91 / 366.0, 0.0, 6 / 7.0, 30 / 31.0, 11 / 12.0, 364 / 365.0}) {
    expected.push_back(static_cast<float>(std::sin(2 * std::numbers::pi * phase)));
    expected.push_back(static_cast<float>(std::cos(2 * std::numbers::pi * phase)));
  }
  EXPECT_THAT(read_all(job).columns[0].numbers, Pointwise(FloatNear(1e-6), expected));
  EXPECT_THAT(job.features[0].learnt.value().names, ElementsAre("day_first"));
}

}  // namespace
}  // namespace holdfast::series_test
