#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/job/json_text.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace holdfast::provider_test {
namespace {

using testing::HasSubstr;

class AnotherProvider : public testing::Test {
 protected:
  /// Returns what it printed.
  std::string run(const std::string& arguments, int exit_status = 0,
                  const std::string& variables = "") {
    Process job(variables + " " HOLDFAST_LINE_FIT " " + arguments, folder_ / "");
    EXPECT_EQ(job.exit_status(), exit_status) << job.output() << job.errors();
    return job.output() + job.errors();
  }

  Value result(const std::string& model_dir) const {
    return parse_json(read_file(folder_ / model_dir / "result.json"), "result.json");
  }
  std::string weights(const std::string& model_dir) const {
    return read_file(folder_ / model_dir / "export/model.safetensors");
  }

  ScratchFolder folder_;
};

TEST_F(AnotherProvider, TrainsExportsAndEvaluates) {
  EXPECT_THAT(run("out 2"), HasSubstr("4,000 examples, 20 thirteens"));
  EXPECT_LT(result("out").at("eval").at("loss").number, 1e-3);
  EXPECT_EQ(result("out").at("thirteens").number, 20);
  EXPECT_EQ(read_file(folder_ / "out/export/model.json"), R"({"model": "a line"})");
}

TEST_F(AnotherProvider, StartsFromTheWeightsThatItWrote) {
  run("out 1 train.max_steps=1");
  EXPECT_GT(result("out").at("eval").at("loss").number, 50);
}

// Few enough epochs that the line is still moving.
TEST_F(AnotherProvider, GivesTheSameBytesAfterACrashAndUnderAllReduce) {
  run("calm 1 train.epochs=4");
  for (const std::string strategy : {"parameter_server", "allreduce"}) {
    write_file(folder_ / "crash-once", "");
    EXPECT_THAT(run(strategy + " 3 train.epochs=4 train.strategy=" + strategy),
                HasSubstr("was killed by signal 9"));
    EXPECT_EQ(weights(strategy), weights("calm"));
  }
}

TEST_F(AnotherProvider, ResumesUnlessItsCodeHasChanged) {
  run("whole 1 train.epochs=4");
  run("out 2 train.epochs=2");
  EXPECT_NE(weights("out"), weights("whole"));
  EXPECT_THAT(run("out 2 train.epochs=4", 2, "LINE_FIT_CODE=other"),
              HasSubstr("the model's code is not the same"));
  EXPECT_THAT(run("out 2 train.epochs=4"), HasSubstr("resuming from the checkpoint of step 26"));
  EXPECT_EQ(weights("out"), weights("whole"));
}

}  // namespace

}  // namespace holdfast::provider_test
