// Every later release must go on from what format version 1 wrote.

#include <nlohmann/json.hpp>

#include "tests/support/job_test.h"

namespace holdfast {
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
  run("holdfast train job.toml --model-dir calm --set train.max_steps=60");
  EXPECT_NEAR(loss_of("out"), loss_of("calm"), 1e-5);
}

}  // namespace
}  // namespace holdfast
