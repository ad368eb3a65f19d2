#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/job_test.h"

namespace holdfast::package_test {
namespace {

namespace fs = std::filesystem;

const std::string kTides = "tides/build/holdfast-tides ";
const std::string kJob = "tides/tides.toml ";

/// One test, so that the example is built once.
class Package : public JobTest {
 protected:
  void build_example() {
    const std::string cmake = fmt::format("'{}' ", HOLDFAST_CMAKE);
    run(fmt::format("{} --install '{}' --prefix staged", cmake, HOLDFAST_BUILD));
    fs::rename(path("staged"), path("the prefix"));
    fs::copy(HOLDFAST_EXAMPLE, path("tides"));
    run(fmt::format("CXX='{}' {} -S tides -B tides/build -G '{}' '-DCMAKE_PREFIX_PATH={}'",
                    HOLDFAST_COMPILER, cmake, HOLDFAST_GENERATOR, path("the prefix").string()));
    run(cmake + "--build tides/build");
    run("--chdir tides python3 make_data.py");
  }

  void expect_equal_bytes_after_a_kill_and_a_resume() {
    const std::string train = kTides + "train " + kJob;
    run_with_fault(train + "--model-dir out --workers 2 --set checkpoint.every_steps=100", 2,
                   "worker 1");
    EXPECT_THAT(losses(), ElementsAre("worker 1 was killed by signal 9"));
    EXPECT_EQ(result().examples, 200'000);

    run("mpirun -np 2 " + train + "--model-dir other --set train.max_steps=100");
    write_file(path("hosts"), "localhost slots=1\n");
    EXPECT_THAT(run(train + "--model-dir other --hostfile hosts").output(),
                HasSubstr("from the checkpoint of step 100"));
    expect_same_weights("out", "other");
  }

  void expect_a_good_forecast() {
    // The noise in the data puts the best possible loss at 0.15.
    const auto scores = nlohmann::json::parse(run(kTides + "evaluate out --json").output());
    EXPECT_LT(scores.at("loss").get<double>(), 0.17) << scores;

    std::istringstream lines(run(kTides + "predict out --data tides/eval.tides").output());
    const std::string log = read_file(path("tides/eval.tides"));
    std::size_t count = 0;
    std::size_t within = 0;
    for (std::string line; std::getline(lines, line); ++count) {
      const std::vector<float> range = nlohmann::json::parse(line).at("range");
      float level = 0;
      log.copy(reinterpret_cast<char*>(&level), sizeof level, 8 + (16 * count) + 12);
      if (range.at(0) < level && level < range.at(2)) ++within;
    }
    EXPECT_EQ(count, 2000);
    EXPECT_NEAR(within, 1600, 120);
  }

  void expect_refusals() {
    const std::string check = kTides + "check " + kJob + "--set model.layers.clock.";
    EXPECT_THAT(refusal_of(check + "class=periodc"), HasSubstr("the nearest is \"periodic\""));
    EXPECT_THAT(refusal_of(check + "options.jiter=0"), HasSubstr("the nearest is \"jitter\""));
    EXPECT_THAT(refusal_of(check + "input=station"),
                HasSubstr("layer \"clock\" of class \"periodic\": it takes one input"));
    const std::string plain = "'the prefix/bin/holdfast' ";
    for (const std::string& command :
         std::vector<std::string>{"train " + kJob + "--model-dir none", "evaluate out",
                                  "predict out --data tides/eval.tides"}) {
      EXPECT_THAT(run(plain + command, 2).errors(),
                  HasSubstr("needs the program that was built with that class"));
    }
    run(plain + "status out");
  }
};

TEST_F(Package, TheExampleBuildsOutsideTheTreeAndHasEveryCommand) {
  build_example();
  ASSERT_FALSE(HasFailure());
  EXPECT_THAT(run(kTides + "gradients " + kJob).output(),
              AllOf(HasSubstr("\"periodic\": its gradients agree"),
                    HasSubstr("\"pinball\": its gradients agree")));
  EXPECT_THAT(run(kTides + "inspect tides/eval.tides").output(),
              AllOf(HasSubstr("custom \"tide log\""), HasSubstr("2,000"), HasSubstr("harbour")));
  expect_equal_bytes_after_a_kill_and_a_resume();
  expect_a_good_forecast();
  // Long enough for several of the status files by which chaos sees training.
  run(kTides + "chaos " + kJob +
      "--model-dir trial --workers 2 --faults kill --count 1 --set train.epochs=100");
  expect_refusals();
}

}  // namespace
}  // namespace holdfast::package_test
