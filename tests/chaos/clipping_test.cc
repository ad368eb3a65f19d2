// optimizer.clip_norm in real processes. The simulator checks it against a plain loop.

#include <fmt/core.h>

#include "tests/support/job_test.h"

namespace holdfast::clipping_test {
namespace {

const std::string kClipped = "--set optimizer.clip_norm=0.05 ";

/// Three blocks of dense parameters, and a table.
constexpr std::string_view kJobWithTable = R"(
[data]
train = "clicks.csv"
[features]
ids = { type = "id", from = ["user", "item"] }
clicked = { type = "class", count = 2 }
[model]
layers = [
  { type = "embedding", input = "ids", dim = 20 },
  { type = "flatten" },
  { type = "dense", units = 60, activation = "relu" },
  # MIDDLE
  { type = "dense", units = 40, activation = "relu" },
  { type = "dense", units = 1 },
]
loss = { type = "sigmoid_cross_entropy", target = "clicked" }
[train]
batch_size = 48
slices = 3
)";

class ClippedJobs : public JobTest {
 protected:
  std::string weights_after(const std::string& options) {
    const std::string folder = fmt::format("run-{}", ++runs_);
    run(fmt::format("holdfast train job.toml --model-dir {} --set train.max_steps=30 {}", folder,
                    options));
    return read_file(path(folder) / "export/model.safetensors");
  }

  /// `middle` is a further layer, with its comma.
  void use_table(std::string_view middle = "") {
    std::string clicks = "user,item,clicked\n";
    for (int row = 0; row < 2000; ++row) {
      clicks += fmt::format("u{},i{},{}\n", row % 101, row % 13, row % 13 < 5 ? 1 : 0);
    }
    write_file(path("clicks.csv"), clicks);
    std::string job(kJobWithTable);
    write_file(path("job.toml"), job.insert(job.find("# MIDDLE"), middle));
  }

 private:
  int runs_ = 0;
};

TEST_F(ClippedJobs, GiveOneModelOnAnyNumberOfServers) {
  const std::string alone = weights_after(kClipped + "--workers 1 --ps 1");
  EXPECT_TRUE(weights_after(kClipped + "--workers 3 --ps 0") == alone);
  EXPECT_TRUE(weights_after(kClipped + "--workers 2 --ps 3") == alone);
  EXPECT_FALSE(weights_after("--workers 1 --ps 1") == alone);
}

TEST_F(ClippedJobs, GiveOneModelWithATableAndStatistics) {
  use_table(R"({ type = "batch_norm" },)");
  const std::string alone = weights_after(kClipped + "--workers 1 --ps 1");
  EXPECT_TRUE(weights_after(kClipped + "--workers 2 --ps 3 --set cluster.ps_copies=2") == alone);
  EXPECT_TRUE(weights_after(kClipped + "--workers 3 --ps 2 --set train.strategy=allreduce") ==
              alone);
  EXPECT_FALSE(weights_after("--workers 1 --ps 1") == alone);
}

// With one lane, async training makes the steps of sync training.
TEST_F(ClippedJobs, AreClippedAlikeInAsyncMode) {
  use_table();
  const std::string one_lane =
      kClipped + "--workers 1 --set train.slices=1 --set cluster.compression=bf16 ";
  EXPECT_TRUE(weights_after(one_lane + "--ps 3 --set train.mode=async") ==
              weights_after(one_lane + "--ps 1"));
}

TEST_F(ClippedJobs, SurviveAKilledServerWithACopy) {
  run_with_fault(kTrainLong + kClipped + "--workers 2 --ps 2 --set cluster.ps_copies=2", 2, "ps 1");
  EXPECT_THAT(losses(), Contains("ps 1 was killed by signal 9"));
  expect_calm_weights(kClipped);
}

}  // namespace
}  // namespace holdfast::clipping_test
