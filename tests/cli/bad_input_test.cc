// Each mistake gives status 2 and one message that names it.

#include <fmt/core.h>

#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::bad_input_test {
namespace {

namespace fs = std::filesystem;

// Without mpirun's own account of the exit, and its pause before it ends the other rank.
const std::string kTwoRanks = "mpirun --quiet --mca odls_base_sigkill_timeout 0 -np 2 ";

class BadInput : public JobTest {
 protected:
  /// Expects the same refusal from `check`, from `train` and from two ranks.
  std::string refusal_everywhere(const std::string& arguments, const std::string& variables = "") {
    std::string message = refusal_of(variables + "holdfast check " + arguments);
    const std::string train = "holdfast train --model-dir out " + arguments;
    EXPECT_EQ(refusal_of(variables + train), message);
    EXPECT_EQ(refusal_of(variables + kTwoRanks + train), message);
    EXPECT_FALSE(fs::exists(path("out")));
    return message;
  }
};

TEST_F(BadInput, AMisspeltKey) {
  write_file(path("typo.toml"), read_file(path("job.toml")) + "epoch = 3\n");
  EXPECT_THAT(refusal_everywhere("typo.toml"),
              AllOf(HasSubstr("typo.toml:25"), HasSubstr("train.epoch"), HasSubstr("epochs")));
  EXPECT_THAT(refusal_everywhere("job.toml --set train.batchsize=8"), HasSubstr("batch_size"));
}

TEST_F(BadInput, AWrongShape) {
  EXPECT_THAT(refusal_everywhere("job.toml --set 'features.image.shape=[8, 9]'"),
              AllOf(HasSubstr("train-images.idx"), HasSubstr("[8, 9]"), HasSubstr("[8, 8]")));
  EXPECT_THAT(refusal_everywhere("job.toml --set model.layers.logits.units=3"),
              AllOf(HasSubstr("logits"), HasSubstr("label")));
}

TEST_F(BadInput, AMissingFile) {
  EXPECT_THAT(refusal_everywhere("absent.toml"), HasSubstr("absent.toml"));
  fs::remove(path("eval-labels.idx"));
  EXPECT_THAT(refusal_everywhere("job.toml"), HasSubstr("eval-labels.idx does not exist"));
}

TEST_F(BadInput, ATruncatedFile) {
  fs::resize_file(path("train-images.idx"), 30'000);
  EXPECT_THAT(refusal_everywhere("job.toml"), ContainsRegex("train-images.idx .*truncated"));
}

TEST_F(BadInput, ABrokenTfConfig) {
  EXPECT_THAT(refusal_everywhere("job.toml", R"(TF_CONFIG='{"cluster":' )"),
              HasSubstr("TF_CONFIG"));
  const TfCluster cluster({{"chief", 1}, {"worker", 1}});
  EXPECT_THAT(refusal_everywhere("job.toml", cluster.task("worker", 1)),
              AllOf(HasSubstr("TF_CONFIG"), HasSubstr("worker 1")));
  EXPECT_THAT(refusal_of(cluster.task("chief", 0, R"(,"model_dir":"other")") + kTrain),
              HasSubstr("TF_CONFIG's model_dir is other"));
}

TEST_F(BadInput, APortThatIsTaken) {
  const TfCluster cluster({{"chief", 1}, {"ps", 1}});
  start(cluster.task("chief") + "holdfast train job.toml --model-dir first");
  pid_of("master");
  EXPECT_THAT(refusal_of(cluster.task("chief") + kTrain),
              HasSubstr(fmt::format("cannot listen on 127.0.0.1:{}", cluster.port("chief"))));
}

TEST_F(BadInput, ADirectoryThatCannotBeWritten) {
  fs::create_directory(path("out"));
  fs::permissions(path("out"), fs::perms::owner_read | fs::perms::owner_exec);
  const std::string user = ::geteuid() == 0 ? "setpriv --bounding-set -dac_override " : "";
  for (const std::string& launcher : {std::string(), kTwoRanks}) {
    EXPECT_THAT(refusal_of(launcher + user + kTrain),
                ContainsRegex("model directory out cannot be used.*Permission denied"));
  }
  EXPECT_THAT(refusal_of(user + "holdfast check job.toml --model-dir out/a/b"),
              HasSubstr("out/a/b cannot be used: Permission denied"));
}

TEST_F(BadInput, ADirectoryThatIsAFileOrAnUnknownUrl) {
  write_file(path("hosts"), "localhost\n");
  for (const std::string command : {"check", "train", "train --hostfile hosts"}) {
    const std::string before = fmt::format("holdfast {} job.toml --model-dir ", command);
    EXPECT_THAT(refusal_of(before + "job.toml"), HasSubstr("cannot be used: Not a directory"));
    EXPECT_THAT(refusal_of(before + "hdfs://name/out"), HasSubstr("hdfs:// is not supported"));
  }
  EXPECT_THAT(refusal_of(R"(TF_CONFIG='{"model_dir":"hdfs://name/out"}' holdfast train job.toml)"),
              HasSubstr("hdfs:// is not supported"));
  EXPECT_FALSE(fs::exists(path("hdfs:")));
}

TEST_F(BadInput, Usage) {
  for (const auto& [command, message] : std::map<std::string, std::string>{
           {"holdfast", "name a command"},
           {"holdfast trian", "the nearest is train"},
           {"holdfast train job.toml", "--model-dir is required"},
           {"holdfast train --model-dir out", "name a job file"},
           {kTrain + "--wrokers 2", "no option --wrokers; the nearest is --workers"},
           {kTrain + "--workers 0", "--workers"},
           {kTrain + "--role chief", "--role"},
           {kTrain + "--set seed", "KEY=VALUE"},
           {kTrain + "--ps 1 --set cluster.ps_copies=2", "needs as many servers"},
           {kTwoRanks + kTrain + "--workers 2", "-np counts them"},
           {kTwoRanks + kTrain + "--wrokers 2", "--wrokers"},
           {kTwoRanks + kTrain + ": -np 1 " + kTrain + "--rol=ps", "the nearest is --role"},
           {"holdfast status absent", "absent is not a model directory"},
           {"holdfast stop .", "holds no job"},
           {"holdfast evaluate absent", "absent is not a model directory"}}) {
    EXPECT_THAT(refusal_of(command), HasSubstr(message));
  }
  EXPECT_FALSE(fs::exists(path("out")));
}

}  // namespace
}  // namespace holdfast::bad_input_test
