#include <fmt/core.h>

#include "tests/support/job_test.h"

namespace holdfast::mnist_test {
namespace {

class Mnist : public JobTest {};

TEST_F(Mnist, ReachesItsAccuracyUnderMpirunThoughAWorkerIsKilledHalfWay) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED names no folder";
  const std::string train =
      fmt::format("holdfast train '{}' ", (shared_folder() / "jobs/mnist.toml").string());
  run_with_fault("mpirun -np 2 " + train + "--model-dir out", 2, "worker 1",
                 "out/checkpoints/step-1000");
  EXPECT_THAT(losses(), Contains("worker 1 was killed by signal 9"));
  EXPECT_LT(recovery_of("worker 1").step, result().steps);
  EXPECT_EQ(result().examples, 5 * 60'000);
  EXPECT_THAT(result().eval, Contains(testing::Pair("accuracy", testing::Ge(0.976))));

  // By the other strategy.
  run(train + "--model-dir calm --workers 2 --ps 0");
  expect_same_weights("out", "calm");
}

}  // namespace
}  // namespace holdfast::mnist_test
