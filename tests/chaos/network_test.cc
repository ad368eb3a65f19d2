// Hosts in network namespaces, joined by a switch that nothing else can reach.

#include <fmt/core.h>

#include <deque>

#include "core/storage/lease.h"
#include "core/storage/local_store.h"
#include "tests/support/job_test.h"
#include "tests/support/sandbox.h"

namespace holdfast::network_test {
namespace {

class Network : public JobTest {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_SANDBOX();
    switch_.emplace("--net").run("ip link add name switch up type bridge");
    for (int host = 0; host < 3; ++host) {
      const Sandbox& added = hosts_.emplace_back("--net", &*switch_);
      switch_->run(
          fmt::format("ip link add name port{} up master switch type veth peer name eth0 netns {}",
                      host, added.pid()));
      added.run(fmt::format("ip link set lo up; ip address add {}/24 dev eth0; ip link set eth0 up",
                            address(host)));
    }
  }

  static std::string address(int host) { return fmt::format("192.0.2.{}", host + 1); }

  Process& start_on(int host, const std::string& command) {
    return start(hosts_.at(host).enter(fmt::format("HOLDFAST_HOST={} {}", address(host), command)));
  }

  /// Host 0 has the master and worker 0. Host 1 has worker 1 and ps 0, and host 2 has ps 1.
  std::vector<Process*> start_job(const std::string& settings) {
    const auto task = [&](int host, std::string_view type, int index) {
      return &start_on(
          host,
          fmt::format(R"(TF_CONFIG='{{"cluster":{{"worker":["{0}:2222","{1}:2222"],)"
                      R"("ps":["{1}:2223","{2}:2223"]}},"task":{{"type":"{3}","index":{4}}}}}' )",
                      address(0), address(1), address(2), type, index) +
              kTrainForever + settings);
    };
    return {task(0, "worker", 0), task(1, "worker", 1), task(1, "ps", 0), task(2, "ps", 1)};
  }

  /// Each host has a worker and a server, as the tasks of srun do.
  std::vector<Process*> start_peers(const std::string& settings = "") {
    std::vector<Process*> tasks;
    tasks.reserve(3);
    for (int host = 0; host < 3; ++host) tasks.push_back(&start_peer(host, settings));
    await_training(3);
    await("two copies", [&] { return status().copies >= 2; });
    return tasks;
  }

  Process& start_peer(int host, const std::string& settings) {
    return start_on(host, fmt::format("SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=3 "
                                      "SLURM_PROCID={0} SLURM_NODEID={0} SLURM_LOCALID=0 {1} {2}",
                                      host, kTrainForever, settings));
  }

  void expect_no_replay() const {
    for (const Recovery& recovery : result().recoveries) EXPECT_EQ(recovery.steps_replayed, 0);
  }

  /// Packets vanish, and no socket is told.
  void cut_off(int host) { switch_->run(fmt::format("ip link set port{} nomaster", host)); }
  void heal(int host) { switch_->run(fmt::format("ip link set port{} master switch", host)); }

  /// Whether the master's hello asks a caller from another host for TLS.
  bool master_wants_tls() {
    write_file(path("hello"), std::string("HOLDFAST\1\0\0\0", 12) + std::string(36, '\0'));
    Process& call =
        start_on(2, fmt::format("bash -c 'exec 3<>/dev/tcp/{}/{}; cat hello >&3; head -c 48 <&3'",
                                address(0),
                                read_lease(LocalStore(path("out"))).value().master.value().port));
    EXPECT_EQ(call.exit_status(), 0);
    return call.output().at(13) != 0;
  }

 private:
  std::optional<Sandbox> switch_;
  std::deque<Sandbox> hosts_;
};

TEST_F(Network, HostsUseTlsUnlessToldNotTo) {
  for (const bool encrypts : {true, false}) {
    const std::vector tasks = start_job(encrypts ? "" : "--set cluster.encrypt=false");
    await_training(2);
    EXPECT_EQ(master_wants_tls(), encrypts);
    EXPECT_EQ(replica("ps 1").host, address(2));
    stop(tasks);
  }
  expect_calm_weights_on_resuming();
}

TEST_F(Network, ReplicasJoinFromOtherHostsByTheDirectory) {
  const std::vector tasks{&start_on(0, kTrainForever + "--role master"),
                          &start_on(1, kTrain + "--role ps"),
                          &start_on(2, kTrain + "--role worker")};
  await_training(1);
  stop(tasks);
  expect_calm_weights_on_resuming();
}

/// The parameter is cluster.ps_copies.
class Partition : public Network, public testing::WithParamInterface<int> {};

TEST_P(Partition, AHostThatIsCutOffIsGivenUpAndRejoinsWhenItHeals) {
  const auto has_all_copies = [&] { return std::cmp_equal(status().copies, GetParam()); };
  const std::vector tasks = start_job(
      fmt::format("--set cluster.timeout_seconds=2 --set cluster.ps_copies={}", GetParam()));
  await_training(2);
  await("every copy", has_all_copies);
  const Step saved = save(*tasks[0]);
  cut_off(1);
  await_recovery("ps 0");
  await_training(1);

  heal(1);
  await_state("ps 0", "running");
  await_training(2);
  await("every copy", has_all_copies);
  stop(tasks);
  // The cause depends on whether the master or its kernel gives up first.
  EXPECT_THAT(losses(), IsSupersetOf({StartsWith("ps 0 "), StartsWith("worker 1 ")}));
  const Recovery recovery = recovery_of("ps 0");
  EXPECT_EQ(recovery.steps_replayed, GetParam() == 2 ? 0 : recovery.step - saved);
  expect_calm_weights_on_resuming();
}

INSTANTIATE_TEST_SUITE_P(Copies, Partition, testing::Values(1, 2));

TEST_F(Network, ServersOnTwoHostsKeepTwoCopiesIfTheyFit) {
  std::vector tasks = start_job("--set cluster.ps_memory_gb=0.000001");
  tasks[0]->await_text("no memory for a second copy");
  await_training(2);
  EXPECT_EQ(status().copies, 1);
  stop(tasks);

  tasks = start_job("");
  tasks[0]->await_text("keeping two copies");
  await_training(2);
  await("two copies", [&] { return status().copies == 2; });
  tasks.back()->signal(SIGKILL);
  tasks.pop_back();
  await_recovery("ps 1");
  await_progress();
  stop(tasks);
  EXPECT_EQ(recovery_of("ps 1").steps_replayed, 0);
  expect_calm_weights_on_resuming();
}

TEST_F(Network, TheMasterLeavesAHostThatIsCutOffAndStillHasTheDirectory) {
  const std::vector tasks = start_peers();
  cut_off(0);
  tasks[0]->await_text("the master has moved to");
  await_recovery("master");
  await_training(2);
  heal(0);
  await_training(3);
  stop(tasks);
  expect_no_replay();
  expect_calm_weights_on_resuming();
}

TEST_F(Network, AJobOnAnotherHostIsAliveAndKeepsASecondOut) {
  Process& job = start_on(0, kTrainForever + "--workers 1");
  await_training(1);
  Process& second = start_on(1, kTrainForever + "--workers 1");
  EXPECT_EQ(second.exit_status(), kBadInput);
  EXPECT_THAT(second.errors(), HasSubstr("in use by a running job"));
  job.signal(SIGKILL);
  await("it to be called dead", [&] { return status().state == JobState::dead; });
}

/// The parameter is train.strategy.
class EveryHost : public Network, public testing::WithParamInterface<const char*> {};

TEST_P(EveryHost, IsLostInTurnTheChiefsFirstAndNoStepIsReplayed) {
  const std::string settings = fmt::format("--set train.strategy={}", GetParam());
  std::vector tasks = start_peers(settings);
  for (int host = 0; host < 3; ++host) {
    cut_off(host);
    tasks[host]->signal(SIGKILL);
    await("the master to be elsewhere", [&] { return replica("master").host != address(host); });
    await_training(2);
    // A new machine takes its name.
    heal(host);
    tasks[host] = &start_peer(host, settings);
    await_training(3);
    await("two copies", [&] { return status().copies >= 2; });
  }
  stop(tasks);
  EXPECT_EQ(count_events("started"), 1);
  expect_no_replay();
  expect_calm_weights_on_resuming();
}

INSTANTIATE_TEST_SUITE_P(Strategies, EveryHost, testing::Values("parameter_server", "allreduce"));

}  // namespace
}  // namespace holdfast::network_test
