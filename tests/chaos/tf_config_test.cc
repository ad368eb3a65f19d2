#include <fmt/core.h>

#include "tests/support/job_test.h"
#include "tests/support/sandbox.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::tf_config_test {
namespace {

class TfConfigJob : public JobTest {
 protected:
  /// Starts the tasks in this order, each when the one before has spoken, and lets the job train
  /// once `workers` take part. All must exit with 0.
  void train_with(const std::vector<std::string>& tasks, std::size_t workers,
                  const std::string& command = kTrain) {
    Gate gate = hold_back("ps 0");
    std::vector<Process*> started;
    for (const std::string& task : tasks) {
      started.push_back(&start(task + command));
      started.back()->await_text("holdfast");
    }
    await_workers(workers);
    gate.open();
    for (Process* task : started) {
      EXPECT_EQ(task->exit_status(), 0) << task->command();
      EXPECT_THAT(task->output(), HasSubstr("finished: 200 steps")) << task->command();
    }
    expect_calm_weights();
  }

  /// What Kubeflow tells a task of a job with dynamic workers.
  static std::string dynamic_task(const std::string& type, int index, const std::string& workers,
                                  const std::string& servers, const std::string& key = "cluster") {
    return fmt::format(
        R"(TF_CONFIG='{{"{}":{{"worker":{{{}}},"ps":{}}},"task":{{"type":"{}","index":{}}}}}' )",
        key, workers, servers, type, index);
  }

  static std::string dynamic_worker(int index, const ReservedPort& port, const std::string& servers,
                                    const std::string& key = "cluster") {
    return dynamic_task("worker", index, fmt::format(R"("{}":"{}")", index, port.address()),
                        servers, key);
  }
};

TEST_F(TfConfigJob, EmptyShapesMeanALocalRun) {
  for (const std::string config : {"", "{}", R"({"cluster":{}})"}) {
    std::filesystem::remove_all(path("out"));
    run(fmt::format("TF_CONFIG='{}' {}", config, kTrain));
    expect_calm_weights();
  }
}

TEST_F(TfConfigJob, ChiefFirst) {
  const TfCluster cluster({{"chief", 1}, {"worker", 2}, {"ps", 2}});
  train_with({cluster.task("chief"), cluster.task("worker", 0), cluster.task("worker", 1),
              cluster.task("ps", 0), cluster.task("ps", 1)},
             3);
}

TEST_F(TfConfigJob, LegacyMasterLast) {
  const TfCluster cluster({{"master", 1}, {"worker", 1}, {"ps", 1}});
  const std::string more = R"(,"environment":"cloud","job":"{\"scale_tier\":1}")";
  train_with({cluster.task("ps", 0, more), cluster.task("worker", 0, more),
              cluster.task("master", 0, more)},
             2);
}

TEST_F(TfConfigJob, WorkersAloneThatAskForAServer) {
  const TfCluster cluster({{"worker", 3}});
  train_with({cluster.task("worker", 2), cluster.task("worker", 0), cluster.task("worker", 1)}, 3,
             kTrain + "--set train.strategy=parameter_server");
}

TEST_F(TfConfigJob, VertexWorkerPools) {
  const TfCluster cluster(
      {{"workerpool0", 1}, {"workerpool1", 1}, {"workerpool2", 1}, {"workerpool3", 1}});
  train_with({cluster.task("workerpool3"), cluster.task("workerpool1"), cluster.task("workerpool0"),
              cluster.task("workerpool2")},
             2);
}

TEST_F(TfConfigJob, TheModelDirectoryMayComeFromIt) {
  const TfCluster cluster({{"chief", 1}, {"worker", 1}});
  const std::string more = R"(,"model_dir":"out")";
  train_with({cluster.task("worker", 0, more), cluster.task("chief", 0, more)}, 2,
             "holdfast train job.toml --ps 1");
}

TEST_F(TfConfigJob, AnUnlistedEvaluatorDoesTheEvaluation) {
  const TfCluster cluster({{"chief", 1}});
  std::filesystem::copy(path("eval-images.idx"), path("chiefs-copy.idx"));
  Gate gate = hold_back("ps 0");
  Process& evaluator = start(cluster.task("evaluator") + kTrain + "--ps 1");
  Process& chief =
      start(cluster.task("chief") + kTrain + "--ps 1 --set data.eval.image=chiefs-copy.idx");
  await_workers(1);
  await_state("evaluator 0", "running");
  std::filesystem::remove(path("chiefs-copy.idx"));
  gate.open();
  EXPECT_EQ(chief.exit_status(), 0);
  EXPECT_EQ(evaluator.exit_status(), 0);
  EXPECT_THAT(result().eval, Contains(testing::Pair("accuracy", testing::Gt(0.95))));
}

TEST_F(TfConfigJob, KubeflowDynamicWorkersWithServers) {
  const std::array<ReservedPort, 4> ports;
  const std::string first = fmt::format(R"("{}")", ports[0].address());
  const std::string second = fmt::format(R"("{}")", ports[1].address());
  const std::string both = fmt::format("[{},{}]", first, second);
  train_with({dynamic_task("ps", 1, "", "[" + second + "]"), dynamic_worker(3, ports[2], both),
              dynamic_worker(0, ports[3], both), dynamic_task("ps", 0, "", "[" + first + "]")},
             2);
}

TEST_F(TfConfigJob, KubeflowDynamicWorkersWithAChief) {
  const std::array<ReservedPort, 2> ports;
  const std::string key = "sparseCluster";
  train_with({dynamic_task("chief", 0, "", "[]", key), dynamic_worker(1, ports[0], "null", key),
              dynamic_worker(0, ports[1], "null", key)},
             2);
}

TEST_F(TfConfigJob, KubeflowsChiefMayComeAfterWorkerZeroHasTakenTheMaster) {
  const ReservedPort port;
  Gate gate = hold_back("ps 0");
  Process& worker = start(dynamic_worker(0, port, "null") + kTrain);
  await_workers(1);
  Process& chief = start(dynamic_task("chief", 0, "", "[]") + kTrain);
  chief.await_text("holdfast");
  gate.open();
  EXPECT_EQ(worker.exit_status(), 0);
  EXPECT_EQ(chief.exit_status(), 0);
  expect_calm_weights();
}

TEST_F(TfConfigJob, ALateStarterLearnsOfTheEnd) {
  const TfCluster cluster({{"chief", 1}, {"worker", 1}, {"ps", 2}});
  const std::string train = kTrain + "--set cluster.timeout_seconds=1";
  Process& server = start(cluster.task("ps", 0) + train);
  run(cluster.task("chief") + train);
  EXPECT_EQ(server.exit_status(), 0);
  for (const std::string& task :
       {cluster.task("worker"), cluster.task("ps", 1), cluster.task("evaluator")}) {
    EXPECT_THAT(run(task + train).output(), HasSubstr("finished: 200 steps"));
  }
  expect_calm_weights();
}

TEST_F(TfConfigJob, AStoppedJobResumesThoughItsWorkersComeFirst) {
  const TfCluster cluster({{"chief", 1}, {"worker", 1}, {"ps", 1}});
  for (int round = 0; round < 2; ++round) {
    Process& worker = start(cluster.task("worker") + kTrainForever);
    Process& server = start(cluster.task("ps") + kTrainForever);
    pid_of("worker 0");
    pid_of("ps 0");
    Process& chief = start(cluster.task("chief") + kTrainForever);
    await_training(2);
    stop({&chief, &worker, &server});
  }
  expect_calm_weights_on_resuming();
}

TEST_F(TfConfigJob, ANameThatDoesNotResolveYetIsTriedAgain) {
  SKIP_WITHOUT_SANDBOX();
  const Sandbox sandbox("--mount --net");
  write_file(path("hosts"), "");
  sandbox.resolve_names_from(path("hosts"));
  sandbox.run("ip link set lo up");
  const TfCluster cluster({{"chief", 1}, {"worker", 1}}, "pod.test");

  Gate gate = hold_back("ps 0");
  Process& worker = start(sandbox.enter(cluster.task("worker") + kTrain + "--ps 1"));
  worker.await_text("cannot resolve pod.test");
  Process& chief = start(sandbox.enter(cluster.task("chief") + kTrain + "--ps 1"));
  write_file(path("hosts"), "127.0.0.1 pod.test\n");
  await_workers(2);
  gate.open();
  EXPECT_EQ(chief.exit_status(), 0);
  EXPECT_EQ(worker.exit_status(), 0);
  expect_calm_weights();
}

}  // namespace
}  // namespace holdfast::tf_config_test
