// mpirun's options for outliving a rank make its own status 0 whatever happens.

#include "tests/support/job_test.h"

namespace holdfast::hostfile_test {
namespace {

const std::string kOnHosts = "--hostfile hosts ";

class Hostfile : public JobTest {
 protected:
  Hostfile() { write_file(path("hosts"), "localhost slots=2\n"); }
};

TEST_F(Hostfile, AFinishedJobGives0AndSoDoesRunningItAgain) {
  EXPECT_THAT(run(kTrain + kOnHosts).output(), HasSubstr("2 workers, 1 server"));
  EXPECT_THAT(run(kTrain + kOnHosts).output(), HasSubstr("nothing to do"));
  expect_calm_weights();
}

TEST_F(Hostfile, VariablesReachAnotherHostAndSecretsAvoidMpirunAndCommandLines) {
  // In place of ssh: it runs the command here, with as few variables as a new session has.
  write_file(path("remote"), R"sh(#!/bin/sh
shift
echo "$*" > remote.log
exec env -i PATH="$PATH" TMPDIR="$TMPDIR" HOLDFAST_HOST=127.0.0.1 sh -c "$*"
)sh");
  std::filesystem::permissions(path("remote"), std::filesystem::perms::owner_all);
  write_file(path("hosts"), "127.0.0.2 slots=1\n");
  const std::string agent = path("remote");
  const std::string secret = "secret-" + path("").parent_path().filename().string();
  Process& job = start("OMPI_MCA_plm_rsh_agent=" + agent + " PRTE_MCA_plm_ssh_agent=" + agent +
                       " AWS_SECRET_ACCESS_KEY='" + secret + " ;$a' NCCL_DEBUG=WARN UNRELATED=1 " +
                       kTrainForever + kOnHosts);
  await_training(1);
  EXPECT_THAT(proc_file(replica("worker 0").pid, "environ"),
              AllOf(HasSubstr("AWS_SECRET_ACCESS_KEY=" + secret + " ;$a"),
                    HasSubstr("NCCL_DEBUG=WARN"), Not(HasSubstr("UNRELATED"))));
  EXPECT_EQ(read_file(path("remote.log")), "sh\n");
  for (const std::filesystem::path& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.filename();
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    const std::string words = proc_file(std::stoi(name), "cmdline");
    EXPECT_EQ(words.find(secret), std::string::npos) << name;
    if (parent_of(std::stoi(name)) == job.pid())
      EXPECT_THAT(words, AllOf(HasSubstr("NCCL_DEBUG"), Not(HasSubstr("AWS_SECRET"))));
  }
  stop({&job});
}

TEST_F(Hostfile, AFailedJobGives1) {
  const Process& job = run(kTrain + kOnHosts + "--set optimizer.learning_rate=1e30", 1);
  EXPECT_THAT(job.errors(), HasSubstr("not finite"));
}

TEST_F(Hostfile, AJobThatItsRanksRefuseGives2) {
  run(kTrain);
  const auto before = snapshot();
  EXPECT_THAT(run(kTrain + kOnHosts + "--set seed=4", 2).errors(), HasSubstr("seed"));
  EXPECT_TRUE(snapshot() == before);
}

TEST_F(Hostfile, AFileThatIsMissingOrThatMpirunRefusesGives2) {
  EXPECT_THAT(refusal_of(kTrain + "--hostfile absent"), HasSubstr("absent: No such file"));
  write_file(path("hosts"), "localhost slots=many\n");
  EXPECT_THAT(run(kTrain + kOnHosts, 2).errors(), HasSubstr("mpirun could not start the job"));
}

TEST_F(Hostfile, SigtermAndCtrlCSaveAndStop) {
  for (const auto& [signal, expected] : {std::pair(SIGTERM, 143), std::pair(SIGINT, 130)}) {
    Process& job = start(kTrainForever + kOnHosts);
    await_training(2);
    const Step seen = status().step;
    job.signal(signal);
    EXPECT_EQ(job.exit_status(), expected);
    EXPECT_GE(result().steps, seen);
  }
  expect_calm_weights_on_resuming();
}

TEST_F(Hostfile, Sigusr1ReachesTheMaster) {
  Process& job = start(kTrainForever + kOnHosts);
  await_training(2);
  const Step saved = save(job);
  EXPECT_THAT(checkpoints(), Contains(saved));
  stop({&job});
}

TEST_F(Hostfile, TheJobOutlivesAKilledRank) {
  Gate gate = hold_back("ps 0");
  Process& job = start(kTrainLong + kOnHosts);
  await_workers(2);
  const Tripwire tripwire(path("out/checkpoints"), parent_of(pid_of("worker 1")), SIGKILL);
  gate.open();
  EXPECT_EQ(job.exit_status(), 0);
  EXPECT_LT(recovery_of("worker 1").step, kLongSteps);
  expect_calm_weights();
}

TEST_F(Hostfile, TheJobOutlivesTheMastersRank) {
  Gate gate = hold_back("ps 0");
  Process& job = start(kTrainLong + kOnHosts + "--ps 2 --set cluster.ps_copies=2");
  await_workers(2);
  const Tripwire tripwire(path("out/checkpoints"), parent_of(pid_of("master")), SIGKILL);
  gate.open();
  EXPECT_EQ(job.exit_status(), 0);
  EXPECT_THAT(losses(), Contains("master was lost together with its supervisor"));
  expect_calm_weights();
}

}  // namespace
}  // namespace holdfast::hostfile_test
