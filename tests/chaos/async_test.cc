// Async weights depend on timing, so the job here is made to have one right answer all the same.

#include <cstring>

#include "tests/support/idx.h"
#include "tests/support/job_test.h"

namespace holdfast::async_test {
namespace {

constexpr std::size_t kExamples = 2048;

// Example i is 1 at inputs i and kExamples + i, so it alone moves those two weights, one in each
// block. Its target is so far off that the gradient is clipped to 1 whatever the weights are: an
// update that is computed again for one server may see that the other has had it. So the update is
// the learning rate, and one that is lost or repeated on either server leaves another value.
constexpr std::string_view kJob = R"(
[data]
train = { x = "x.idx", y = "y.idx" }
[features]
x = { type = "number", shape = [4096] }
y = { type = "number", shape = [1] }
[model]
layers = [{ type = "dense", input = "x", units = 1, use_bias = false, kernel_initializer = "zeros" }]
loss = { type = "mean_squared_error", target = "y" }
[optimizer]
type = "sgd"
learning_rate = 0.125
clip_value = 1
[train]
mode = "async"
batch_size = 2
slices = 2
epochs = 1
[checkpoint]
every_steps = 20
)";

const std::string kCluster = "--workers 2 --ps 2 ";

class Async : public JobTest {
 protected:
  Async() {
    std::string inputs(kExamples * 2 * kExamples, '\0');
    for (std::size_t i = 0; i < kExamples; ++i) {
      inputs[(i * 2 * kExamples) + i] = inputs[(i * 2 * kExamples) + kExamples + i] = 1;
    }
    write_file(path("x.idx"), idx_bytes(IdxType::u8, {kExamples, 2 * kExamples}, {}) + inputs);
    write_idx(path("y.idx"), IdxType::u8, {kExamples, 1}, std::vector(kExamples, 100.0));
    write_file(path("job.toml"), kJob);
  }

  void expect_each_example_once() {
    EXPECT_EQ(result().examples, kExamples);
    EXPECT_EQ(result().steps, kExamples / 2);
    const std::string file = read_file(path("out/export/model.safetensors"));
    std::vector<float> weights(2 * kExamples);
    const std::size_t bytes = weights.size() * sizeof(float);
    std::memcpy(weights.data(), &file.at(file.size() - bytes), bytes);
    EXPECT_THAT(weights, testing::Each(0.125F));
  }

  void expect_survival_of(const std::string& victim, const std::string& settings = "") {
    run_with_fault(kTrain + kCluster + settings, 2, victim);
    EXPECT_THAT(losses(), Contains(victim + " was killed by signal 9"));
    EXPECT_LT(recovery_of(victim).step, kExamples / 2);
    expect_each_example_once();
  }
};

TEST_F(Async, CalmWithAndWithoutABoundOnStaleness) {
  for (const std::string bound : {"", "--set train.max_staleness=0"}) {
    std::filesystem::remove_all(path("out"));
    run(kTrain + kCluster + bound);
    expect_each_example_once();
  }
}

TEST_F(Async, KilledWorker) { expect_survival_of("worker 1"); }
TEST_F(Async, KilledWorkerOverTcp) {
  expect_survival_of("worker 0", "--set cluster.transport=tcp");
}
TEST_F(Async, KilledServer) { expect_survival_of("ps 1"); }
TEST_F(Async, KilledLeadServerWithACopy) {
  expect_survival_of("ps 0", "--set cluster.ps_copies=2");
}

TEST_F(Async, KilledWorkerWithCompressionAndACopy) {
  expect_survival_of("worker 1", "--set cluster.compression=bf16 --set cluster.ps_copies=2");
}

TEST_F(Async, KilledMaster) {
  run_with_fault(kTrain + kCluster, 2, "master");
  EXPECT_THAT(losses(), Contains("master was killed by signal 9"));
  expect_each_example_once();
}

TEST_F(Async, ResumedInTheMiddleOfAnEpochOnAnotherCluster) {
  run(kTrain + kCluster + "--set train.max_steps=301");
  EXPECT_THAT(run(kTrain + "--workers 1 --ps 1").output(), HasSubstr("checkpoint of step 301"));
  expect_each_example_once();
}

}  // namespace
}  // namespace holdfast::async_test
