// What launchers, tuning services, log collectors, containers and package managers see of the
// program.

#include <fmt/core.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <regex>
#include <sstream>

#include "tests/support/job_test.h"
#include "tests/support/sandbox.h"

namespace holdfast::platforms_test {
namespace {

namespace fs = std::filesystem;

/// What srun tells a task of two, which have a node each.
std::string task(int number) {
  return fmt::format(
      "SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 SLURM_PROCID={0} SLURM_NODEID={0} "
      "SLURM_LOCALID=0 ",
      number);
}

class Srun : public JobTest {};

TEST_F(Srun, TasksFindEachOtherAndSaveWhenAllAreSignalled) {
  Process& second = start(task(1) + kTrainForever);
  Process& first = start(task(0) + kTrainForever);
  await_training(2);
  EXPECT_EQ(parent_of(pid_of("ps 1")), second.pid());
  disturb("worker 1", SIGKILL);
  // As scancel does.
  for (const auto& [pid, arguments] : processes()) ::kill(pid, SIGTERM);
  EXPECT_EQ(first.exit_status(), kStopped);
  EXPECT_EQ(second.exit_status(), kStopped);
  expect_calm_weights_on_resuming();
}

TEST_F(Srun, AllReducesAndOnlyTheFirstTaskSpeaks) {
  Process& second = start(task(1) + kTrainForever + "--ps 0");
  Process& first = start(task(0) + kTrainForever + "--ps 0");
  await_training(2);
  stop({&first, &second});
  EXPECT_THAT(first.output(), HasSubstr("all-reduce among 2 workers"));
  EXPECT_THAT(second.output(), AllOf(Not(HasSubstr("training")), Not(HasSubstr("stopped"))));
  expect_calm_weights_on_resuming();
}

TEST_F(Srun, NoTaskWaitsForAJobThatCannotResume) {
  run(kTrain + "--train.max_steps=5");
  EXPECT_THAT(refusal_of(task(1) + kTrain + "--seed=4"), HasSubstr("seed was 3"));
  EXPECT_THAT(refusal_of(task(7) + kTrain), HasSubstr("SLURM_PROCID"));
}

TEST_F(Srun, AProgramThatSrunDidNotStartIsAWholeJob) {
  const std::string brief = "holdfast train job.toml --train.max_steps=2 --model-dir ";
  run("SLURM_NTASKS=4 SLURM_PROCID=1 " + brief + "batch");
  run(task(1) + "SLURM_PTY_PORT=1 " + brief + "shell");
  run(task(1) + brief + "own --workers 1");
}

/// What torchrun tells a process of two on one node.
std::string torchrun_rank(int rank) {
  return fmt::format(
      "RANK={0} LOCAL_RANK={0} WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 GROUP_RANK=0 GROUP_WORLD_SIZE=1 "
      "MASTER_ADDR=127.0.0.1 ",
      rank);
}

std::string pod(int rank) {
  return fmt::format("RANK={} WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=23456 ", rank);
}

class Torchrun : public JobTest {};

TEST_F(Torchrun, CountsWithinOtherLaunchersAndLeavesTheStatusToTheChief) {
  const std::string outer = task(1) + "OMPI_COMM_WORLD_RANK=1 ";
  Process& second = start(outer + torchrun_rank(1) + kTrainForever);
  Process& first = start(outer + torchrun_rank(0) + kTrainForever);
  await_training(2);
  EXPECT_EQ(parent_of(pid_of("worker 1")), second.pid());
  EXPECT_EQ(parent_of(pid_of("ps 0")), first.pid());
  stop({&first});
  EXPECT_EQ(second.exit_status(), kFinished);
  EXPECT_THAT(first.output(), HasSubstr("training job.toml"));
  expect_calm_weights_on_resuming();
}

TEST_F(Torchrun, EachPodOfAPyTorchJobIsAHost) {
  Process& second = start(pod(1) + kTrainForever + "--workers 2");
  Process& first = start(pod(0) + kTrainForever + "--workers 2");
  await_training(4);
  EXPECT_EQ(parent_of(pid_of("ps 1")), second.pid());
  EXPECT_EQ(parent_of(pid_of("worker 3")), second.pid());
  stop({&first, &second});
  expect_calm_weights_on_resuming();
}

TEST_F(Torchrun, StrayVariablesMeanNothingAndBadOnesAreNamed) {
  const std::string brief = "holdfast train job.toml --train.max_steps=2 --model-dir ";
  run("RANK=1 " + brief + "rank");
  run("RANK=1 WORLD_SIZE=2 " + brief + "size");
  run(task(1) + "RANK=0 WORLD_SIZE=1 GROUP_RANK=0 " + brief + "alone");
  run(pod(1) + "mpirun -np 2 " + brief + "ranks");
  EXPECT_THAT(refusal_of(pod(2) + kTrain), HasSubstr("RANK must be a number from 0 to 1"));
  EXPECT_THAT(refusal_of(torchrun_rank(0) + kTrain + "--workers 2"), HasSubstr("--nproc-per-node"));
}

/// What the mpiexec of MPICH or Intel MPI tells a rank.
std::string hydra_rank(int rank, int ranks, int local_rank, int local_ranks) {
  return fmt::format("PMI_RANK={} PMI_SIZE={} MPI_LOCALRANKID={} MPI_LOCALNRANKS={} ", rank, ranks,
                     local_rank, local_ranks);
}

class Hydra : public JobTest {};

TEST_F(Hydra, RanksOfOneHostShareAServerAlsoWithinSrun) {
  Process& second = start(task(0) + hydra_rank(1, 2, 1, 2) + kTrainForever);
  Process& first = start(task(0) + hydra_rank(0, 2, 0, 2) + kTrainForever);
  await_training(2);
  EXPECT_EQ(parent_of(pid_of("worker 1")), second.pid());
  stop({&first, &second});
  EXPECT_THAT(first.output(), HasSubstr("2 workers, 1 server"));
  expect_calm_weights_on_resuming();
}

TEST_F(Hydra, HostsMayHaveUnequalNumbersOfRanks) {
  Process& third = start(hydra_rank(2, 3, 1, 2) + kTrainForever);
  Process& second = start(hydra_rank(1, 3, 0, 1) + kTrainForever);
  Process& first = start(hydra_rank(0, 3, 0, 2) + kTrainForever);
  await_training(3);
  EXPECT_EQ(parent_of(pid_of("ps 1")), second.pid());
  stop({&first, &second, &third});
  expect_calm_weights_on_resuming();
}

TEST_F(Hydra, IsToldFromSrunsPmiAndBadVariablesAreNamed) {
  const std::string brief = "holdfast train job.toml --train.max_steps=2 --model-dir ";
  run(task(1) + "PMI_RANK=1 PMI_SIZE=2 " + brief + "own --workers 1");
  run(hydra_rank(0, 1, 0, 1) + brief + "alone --workers 2");
  EXPECT_THAT(refusal_of("PMI_RANK=1 PMI_SIZE=2 " + kTrain + "--workers 2"),
              HasSubstr("-np counts them"));
  // As with mpiexec's -pmi-port.
  EXPECT_THAT(refusal_of("PMI_ID=1 MPI_LOCALNRANKS=2 " + kTrain),
              HasSubstr("MPICH or Intel MPI, PMI_SIZE must be"));
}

class MpiModule : public JobTest {};

TEST_F(MpiModule, RanksTrainAgainThoughMpiStartsOnlyOnce) {
  run(fmt::format("mpirun -np 2 sh -c '{0} --ps 0 --train.max_steps=50 && {0} --ps 0'", kTrain));
  EXPECT_EQ(result().steps, kToySteps);
  EXPECT_EQ(replica("worker 1").state, ReplicaState::ended);
  EXPECT_EQ(count_events("started"), 2);
  expect_calm_weights();
}

TEST_F(MpiModule, IsNeededOnlyUnderMpirun) {
  write_file(path("libmpi.so.40"), "");
  const std::string broken = "LD_LIBRARY_PATH=.:$LD_LIBRARY_PATH ";
  run(broken + kTrain + "--train.max_steps=2");
  EXPECT_THAT(refusal_of(broken + "OMPI_COMM_WORLD_RANK=0 " + kTrain),
              HasSubstr("needs the libmpi.so.40 of Open MPI 4.1 or 5"));
}

class Tuning : public JobTest {};

TEST_F(Tuning, KeysAreFlagsAndATrialHasItsFolder) {
  run(kTrain + "--trial t1 --seed=5 --train.max_steps 9 --set train.max_steps=7 " +
      R"(--train.batch_size=16.0 '--optimizer.learning_rate={"type": "constant", "initial": 0.5}')");
  run("holdfast train job.toml --model-dir plain --set seed=5 --set train.max_steps=7 "
      "--set train.batch_size=16 --set optimizer.learning_rate=0.5");
  expect_same_weights("out/t1", "plain");

  EXPECT_THAT(refusal_of("holdfast check job.toml --train.epohcs=2"), HasSubstr("epochs"));
  EXPECT_THAT(refusal_of(kTrain + "--train.epochs"), HasSubstr("KEY=VALUE"));
  EXPECT_THAT(refusal_of(kTrain + "--learning_rate=1"), HasSubstr("by their full names"));
  EXPECT_THAT(refusal_of(kTrain + "--trial ../t2"), HasSubstr("cannot be a folder's name"));
}

TEST_F(Tuning, EachMetricHasOneLineEvenIfThereWasNothingToDo) {
  const std::regex line("(?:^|\n)([a-z_]+)=([0-9.]+)(?=\n)");
  for (const std::string launcher : {"mpirun -np 2 ", ""}) {
    const std::string output = run(launcher + kTrain + "--eval.every_steps=100").output();
    Scores expected;
    for (const auto& [name, value] : result().eval) expected.emplace_back("eval_" + name, value);
    const Evaluated best = result().best.value();
    for (const auto& [name, value] : best.eval) expected.emplace_back("best_" + name, value);
    const std::vector<std::smatch> lines(std::sregex_iterator(output.begin(), output.end(), line),
                                         {});
    ASSERT_EQ(lines.size(), 4) << output;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      EXPECT_EQ(lines[i][1], expected.at(i).first);
      EXPECT_NEAR(std::stod(lines[i][2]), expected[i].second, 1e-8 * expected[i].second);
    }
  }
}

class Messages : public JobTest {};

/// "SEVERITY message" for each line, which must be JSON.
std::vector<std::string> records_in(const std::string& text) {
  std::vector<std::string> records;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const auto json = nlohmann::json::parse(line);
    EXPECT_THAT(json.value("time", ""), testing::MatchesRegex("20..-..-..T..:..:..\\....Z"));
    records.push_back(json.value("severity", "") + " " + json.value("message", ""));
  }
  return records;
}

TEST_F(Messages, AreJsonFromEveryProcessIfAsked) {
  const Process& job = run(kTrain + "--log-format json --model.layers.hidden.frozen=true");
  EXPECT_THAT(records_in(job.output()),
              IsSupersetOf({StartsWith("INFO exported "), StartsWith("INFO finished: ")}));
  EXPECT_THAT(records_in(job.errors()), Contains(StartsWith("WARNING there is no init.from")));
  EXPECT_THAT(records_in(read_file(path("out/logs/worker-0.log"))),
              Contains(HasSubstr("has started")));

  EXPECT_THAT(records_in(run("holdfast --log-format json check 'a\"\xff.toml'", 2).errors()),
              ElementsAre(AllOf(StartsWith("ERROR "), HasSubstr("a\""))));
  EXPECT_THAT(records_in(run(kTrain + "--workers 0 --log-format=json", 2).errors()),
              ElementsAre(StartsWith("ERROR --workers")));
  EXPECT_THAT(refusal_of("HOLDFAST_LOG_FORMAT=xml holdfast status out"),
              HasSubstr("HOLDFAST_LOG_FORMAT must be text or json"));
}

TEST_F(Messages, HaveColourOnATerminalUnlessThatIsDeclined) {
  const std::string mistake = "script --quiet --return --command 'holdfast check none' /dev/null";
  EXPECT_THAT(run("NO_COLOR= " + mistake, 2).output(), HasSubstr("\x1b[1;31mholdfast:"));
  EXPECT_THAT(run("NO_COLOR=1 " + mistake, 2).output(),
              AllOf(StartsWith("holdfast: "), Not(HasSubstr("\x1b"))));
}

TEST_F(Messages, EveryCommandsHelpHasAnExample) {
  EXPECT_THAT(run("holdfast --version").output(), testing::MatchesRegex("holdfast [0-9.]+\n"));
  const std::string help = run("holdfast --help").output();
  const std::regex command("\n  ([a-z]+)  ");
  int count = 0;
  for (std::sregex_iterator each(help.begin(), help.end(), command), end; each != end; ++each) {
    const std::string name = "holdfast " + (*each)[1].str();
    EXPECT_THAT(run(name + " --help").output(), ContainsRegex("Example: .*" + name));
    ++count;
  }
  EXPECT_GE(count, 10);
}

class Container : public JobTest {};

TEST_F(Container, ItsFirstProcessHearsAnEarlySigterm) {
  SKIP_WITHOUT_SANDBOX();
  const Gate gate(path("job.toml"));
  Process& job = start("unshare --map-root-user --pid --fork --kill-child " + kTrain);
  job.await_text("training job.toml");
  ::kill(processes().begin()->first, SIGTERM);
  EXPECT_EQ(job.exit_status(), kStopped);
}

class DebianPackage : public JobTest {};

TEST_F(DebianPackage, NeedsNoCudaOrMpiAndTrainsWhereItIsUnpacked) {
  if (!fs::exists("/usr/bin/dpkg-shlibdeps") || !fs::exists("/usr/bin/chrpath")) {
    GTEST_SKIP() << "it needs Debian's dpkg-dev and chrpath";
  }
  run(fmt::format("'{}/scripts/package' '{}' .", HOLDFAST_SOURCE, HOLDFAST_BUILD));
  EXPECT_THAT(run("dpkg-deb --field holdfast_*.deb Depends").output(),
              AllOf(HasSubstr("libdnnl"), Not(ContainsRegex("mpi|cuda|cublas|cudnn|nccl|-dev"))));
  run("dpkg-deb --extract holdfast_*.deb root");
  EXPECT_TRUE(fs::exists(path("root/usr/share/doc/holdfast/examples/fashion-mnist.toml")));
  for (const fs::path& module : fs::recursive_directory_iterator(path("root"))) {
    if (module.extension() != ".so") continue;
    // None may look in a folder of the machine that built it.
    EXPECT_THAT(run("readelf --dynamic " + module.string()).output(),
                Not(ContainsRegex("PATH[^\n]*/")));
  }
  run("mpirun -np 2 root/usr/bin/" + kTrain);
  expect_calm_weights();
  EXPECT_THAT(run("ldd root/usr/lib/holdfast/libholdfast_arrow.so").output(),
              ContainsRegex("libarrow[^\n]*root/usr/lib/holdfast/libarrow"));
}

}  // namespace
}  // namespace holdfast::platforms_test
