// Every later release must go on from what format version 1 wrote.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/support/job_test.h"

namespace holdfast::format_test {
namespace {

namespace fs = std::filesystem;

class FormatVersion1 : public JobTest {
 protected:
  FormatVersion1() {
    fs::copy(fs::path(HOLDFAST_FIXTURES) / "format-1", path(""),
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  }

  /// Other processors round differently, so losses are compared and not bytes.
  double loss_of(const std::string& arguments) {
    const std::string data = " --data image=eval-images.idx --data label=eval-labels.idx";
    return nlohmann::json::parse(run("holdfast evaluate --json " + arguments + data).output())
        .at("loss");
  }
};

TEST_F(FormatVersion1, ItsExportAndItsCheckpointEvaluate) {
  constexpr double kLoss = 1.147614;
  EXPECT_NEAR(loss_of("out"), kLoss, 1e-5);
  EXPECT_NEAR(loss_of("out --weights step-40"), kLoss, 1e-5);
}

TEST_F(FormatVersion1, ItResumes) {
  EXPECT_THAT(run(kTrain + "--set train.max_steps=80").output(),
              HasSubstr("from the checkpoint of step 40\n"));
  run("holdfast train job.toml --model-dir calm --set train.max_steps=80");
  EXPECT_NEAR(loss_of("out"), loss_of("calm"), 1e-5);
}

class FormatVersion1WithTables : public JobTest {
 protected:
  FormatVersion1WithTables() {
    fs::copy(fs::path(HOLDFAST_FIXTURES) / "format-1-tables", path(""),
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  }

  double loss_of(const std::string& arguments) {
    const Process& process = run("holdfast evaluate " + arguments + " --json --data clicks.csv");
    return nlohmann::json::parse(process.output()).at("loss");
  }
};

TEST_F(FormatVersion1WithTables, ItEvaluatesAndResumes) {
  constexpr double kLoss = 0.378232;
  EXPECT_NEAR(loss_of("out"), kLoss, 1e-5);
  EXPECT_NEAR(loss_of("out --weights step-30"), kLoss, 1e-5);
  EXPECT_THAT(run(kTrain + "--set train.max_steps=60").output(),
              HasSubstr("from the checkpoint of step 30\n"));
  run("holdfast train job.toml --model-dir calm --set train.max_steps=60 "
      "--set model.layers.wide.optimizer.initial_accumulator_value=0.1");
  EXPECT_NEAR(loss_of("out"), loss_of("calm"), 1e-5);
}

/// Jobs that rely on defaults which have changed since. Each has a job file, a model directory, and
/// a file with what the release said of it.
class FormatVersion1Defaults : public JobTest, public testing::WithParamInterface<std::string> {
 protected:
  using Json = nlohmann::json;

  FormatVersion1Defaults() {
    fs::copy(fs::path(HOLDFAST_FIXTURES) / "format-1-defaults", path(""),
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    fs::rename(path(GetParam()), path("out"));
    fs::rename(path(GetParam() + ".toml"), path("job.toml"));
    expected = Json::parse(read_file(path(GetParam() + ".json")));
  }

  /// Later releases may add fields, and other processors round differently.
  void expect_predictions(const std::string& weights, const Json& wanted) {
    std::string lines = run("holdfast predict out --data new.csv --weights " + weights).output();
    lines.pop_back();
    std::ranges::replace(lines, '\n', ',');
    const Json found = Json::parse("[" + lines + "]").flatten();
    const Json fields = wanted.flatten();
    for (const auto& [place, value] : fields.items()) {
      SCOPED_TRACE(fmt::format("{} {}", weights, place));
      if (value.is_number()) {
        const double number = value;
        EXPECT_NEAR(found.at(place).get<double>(), number, 1e-3 * (1 + std::abs(number)));
      } else {
        EXPECT_EQ(found.at(place), value);
      }
    }
  }

  Json expected;
};

TEST_P(FormatVersion1Defaults, ItPredictsAsItDid) {
  for (const auto& [weights, lines] : expected.at("predictions").items()) {
    expect_predictions(weights, lines);
  }
}

// With batches this small, another holdout or another order of the rows gives another model.
TEST_P(FormatVersion1Defaults, ItResumesOnItsOwnRows) {
  const Json& resumed = expected.at("resumed");
  EXPECT_THAT(run(kTrain + resumed.at("options").get<std::string>()).output(),
              HasSubstr("from the checkpoint of step"));
  EXPECT_EQ(result().examples, resumed.at("examples").get<std::uint64_t>());
  expect_predictions("final", resumed.at("predictions"));
  EXPECT_EQ(Json::parse(run("holdfast evaluate out --json").output()).at("examples"),
            resumed.at("eval_examples"));
  // The directory is now in today's format, and must still keep to its first.
  run(kTrain + fmt::format("--set train.epochs=1000 --set train.max_steps={}", result().steps + 1));
  EXPECT_EQ(Json::parse(run("holdfast evaluate out --json").output()).at("examples"),
            resumed.at("eval_examples"));
}

INSTANTIATE_TEST_SUITE_P(, FormatVersion1Defaults, testing::Values("stopped", "classes", "prices"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace holdfast::format_test
