#include "core/job/cluster_spec.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/base/error.h"

namespace holdfast::cluster_spec_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

std::string config(std::string_view cluster, std::string_view type, std::string_view index = "0",
                   std::string_view key = "cluster") {
  return fmt::format(R"({{"{}":{},"task":{{"type":"{}","index":{}}}}})", key, cluster, type, index);
}

/// "TASKS | MASTER | WORKERS SERVERS", or the error.
std::string read(std::string_view json) {
  try {
    const std::optional<ClusterSpec> spec = parse_tf_config(json, 2).cluster;
    if (!spec) return "local";
    std::string text;
    for (const Task& task : spec->tasks) {
      const bool listens = task.name.role == Role::master || task.name.role == Role::ps;
      text += to_string(task.name) + (listens ? " at " + to_string(task.address) : "") + ", ";
    }
    return fmt::format("{} | {}{} | {} {}", text.substr(0, text.size() - 2),
                       spec->master ? to_string(*spec->master) : "unknown",
                       spec->master_is_contested ? ", contested" : "", spec->workers,
                       spec->servers);
  } catch (const InputError& error) {
    return error.what();
  }
}

constexpr std::string_view kFull = R"({"chief":["a:1"],"worker":["b:1","c:1"],"ps":["d:2"]})";

TEST(TfConfig, NoClusterMeansALocalRun) {
  for (const std::string_view json :
       {"", " \n", "{}", R"({"cluster":{}})", R"({"cluster":null})"}) {
    EXPECT_EQ(read(json), "local") << json;
  }
  EXPECT_EQ(read(config("{}", "worker")), "local");
  EXPECT_EQ(read(config("{}", "chief")), "local");
}

TEST(TfConfig, TheChiefRunsTheMasterAndTheLastWorker) {
  EXPECT_EQ(read(config(kFull, "chief")), "master at a:1, worker 2 | a:1 | 3 1");
  EXPECT_EQ(read(config(kFull, "worker", R"("1")")), "worker 1 | a:1 | 3 1");
  EXPECT_EQ(read(config(kFull, "ps")), "ps 0 at d:2 | a:1 | 3 1");
  EXPECT_EQ(read(config(kFull, "evaluator")), "evaluator 0 | a:1 | 3 1");
  EXPECT_EQ(read(config(R"({"master":["a:1"],"worker":{"3":"b:1"},"ps":["a:2"]})", "master")),
            "master at a:1, worker 4 | a:1 | 2 1");
}

TEST(TfConfig, TheChiefRunsServersIfNoneAreListed) {
  EXPECT_EQ(read(config(R"({"chief":["grpc://[::1]:7"],"worker":null,"ps":[]})", "chief")),
            "master at [::1]:7, worker 0, ps 0 at [::1]:0, ps 1 at [::1]:0 | [::1]:7 | 1 2");
}

TEST(TfConfig, WorkerZeroStandsInForTheChief) {
  constexpr std::string_view kCluster = R"({"worker":["a:1","b:1"],"ps":["c:1"]})";
  EXPECT_EQ(read(config(kCluster, "worker")), "master at a:1, worker 0 | a:1 | 2 1");
  EXPECT_EQ(read(config(kCluster, "worker", "1")), "worker 1 | a:1 | 2 1");
}

TEST(TfConfig, KnowsVertexPools) {
  constexpr std::string_view kPools =
      R"({"workerpool0":["a:1"],"workerpool1":["b:1"],"workerpool2":["c:1"],"workerpool3":["d:1"]})";
  EXPECT_EQ(read(config(kPools, "workerpool0")), "master at a:1, worker 1 | a:1 | 2 1");
  EXPECT_EQ(read(config(kPools, "workerpool1")), "worker 0 | a:1 | 2 1");
  EXPECT_EQ(read(config(kPools, "workerpool2")), "ps 0 at c:1 | a:1 | 2 1");
  EXPECT_EQ(read(config(kPools, "workerpool3")), "evaluator 0 | a:1 | 2 1");
}

TEST(TfConfig, KnowsDynamicWorkers) {
  for (const std::string_view key : {"cluster", "sparseCluster"}) {
    EXPECT_EQ(read(config(R"({"worker":{"3":"w:1"},"ps":["p:1"]})", "worker", "3", key)),
              "worker 3 | unknown | 0 1");
    EXPECT_EQ(read(config(R"({"worker":{"0":"w:1"},"ps":["p:1"]})", "worker", "0", key)),
              "master at w:1, worker 0 | unknown, contested | 0 1");
    EXPECT_EQ(read(config(R"({"worker":{"0":"w:1"},"ps":null})", "worker", "0", key)),
              "master at w:1, worker 0, ps 0 at w:0, ps 1 at w:0 | unknown, contested | 0 2");
    EXPECT_EQ(read(config(R"({"worker":{},"ps":["p:1"]})", "ps", "2", key)),
              "ps 2 at p:1 | unknown | 0 0");
    EXPECT_EQ(read(config(R"({"worker":{},"ps":[]})", "chief", "0", key)),
              "master at :0 | unknown, contested | 0 0");
    EXPECT_EQ(read(config(R"({"worker":{},"ps":[]})", "evaluator", "0", key)),
              "evaluator 0 | unknown | 0 0");
  }
}

TEST(TfConfig, TakesTheModelDirectoryAndIgnoresTheRest) {
  const TfConfig config = parse_tf_config(
      R"({"model_dir":"gs://b/m","job":"{}","environment":"cloud","task":{"trial":1}})", 1);
  EXPECT_EQ(config.model_dir, "gs://b/m");
  EXPECT_EQ(config.cluster, std::nullopt);
}

TEST(TfConfig, NamesWhatIsBroken) {
  const std::vector<std::pair<std::string, std::string_view>> cases = {
      {"{'cluster':{}}", "is not valid JSON"},
      {"[]", "must be a JSON object"},
      {std::string(1000, '[') + std::string(1000, ']'), "nested too deeply"},
      {R"({"model_dir":""})", "model_dir must be"},
      {R"({"cluster":[]})", "cluster must be an object"},
      {R"({"cluster":{"chief":["a:1"]}})", "no task"},
      {R"({"cluster":{"worker":["a:1"]},"task":{"type":"worker"}})", "task has no index"},
      {config("{}", "worker", "1"), "is worker 1, but there is no cluster"},
      {config(kFull, "wroker"), R"(the nearest is "worker")"},
      {config(kFull, "worker", "-1"), "task.index must be a whole number"},
      {config(kFull, "worker", R"("-1")"), "task.index must be a whole number"},
      {config(kFull, "worker", "2"), "is worker 2, which the cluster does not list"},
      {config(kFull, "evaluator", "1"), "must be 0 for the evaluator"},
      {config(R"({"master":["a:1"]})", "evaluator"), "needs a chief"},
      {config(R"({"worker":["a:1"]})", "chief"), "does not list"},
      {config(R"({"ps":["a:1"]})", "ps"), "no chief, master or worker 0"},
      {config(R"({"chief":["a:1"],"master":["b:1"]})", "chief"), "both chief and master"},
      {config(R"({"chief":["a:1","b:1"]})", "chief"), "exactly one task"},
      {config(R"({"chief":["a:1"],"ps":["a:1"]})", "chief"), "a:1 to both chief 0 and ps 0"},
      {config(R"({"worker":"a:1"})", "worker"), "must be a list of addresses"},
      {config(R"({"worker":{"x":"a:1"}})", "worker"), "not an index"},
  };
  for (const auto& [json, message] : cases) {
    EXPECT_THAT(read(json), AllOf(StartsWith("TF_CONFIG"), HasSubstr(message))) << json;
  }
  for (const std::string_view address :
       {"a", "7", "a:", ":1", "a:0", "a:65536", "a:1x", "::1:7", "[::1]", "http://a:1", "a b:1"}) {
    EXPECT_THAT(read(config(fmt::format(R"({{"chief":["{}"]}})", address), "chief")),
                StartsWith("TF_CONFIG: cluster.chief[0] must be \"host:port\""));
  }
}

}  // namespace
}  // namespace holdfast::cluster_spec_test
