// One suite for every transport. Each member is a process that runs member.cc.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <list>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace holdfast::collectives_test {
namespace {

using testing::HasSubstr;

constexpr int kVictim = 1;

struct Route {
  std::string name;
  /// What member.cc calls it.
  std::string transport;
  std::string variables;

  bool is_mpi() const { return transport == "mpi"; }
  bool needs_gpu() const { return name.starts_with("gpu_"); }
};

void PrintTo(const Route& route, std::ostream* out) { *out << route.name; }

/// How many real ones the caller promises.
int gpus_to_test() {
  const char* value = std::getenv("HOLDFAST_TEST_GPUS");
  return value != nullptr ? std::stoi(value) : 0;
}

class Collectives : public testing::TestWithParam<Route> {
 protected:
  void SetUp() override {
    if (GetParam().transport == "nccl" && HOLDFAST_HAS_CUDA == 0) {
      GTEST_SKIP() << "this build has no NCCL module";
    }
    if (GetParam().needs_gpu() && gpus_to_test() == 0) {
      GTEST_SKIP() << "HOLDFAST_TEST_GPUS is not set, so no real GPU is used";
    }
  }

  void TearDown() override {
    if (!HasFailure()) return;
    for (const Process& process : processes_) {
      fmt::print("{}\n{}{}\n", process.command(), process.output(), process.errors());
    }
  }

  void start(std::string_view part, int members) {
    members_ = members;
    const std::filesystem::path program =
        std::filesystem::read_symlink("/proc/self/exe").parent_path() / "collectives_member";
    const std::string command =
        fmt::format("'{}' {} {} {}", program.string(), GetParam().transport, part, members);
    if (GetParam().is_mpi()) return start_under_mpirun(command);
    for (int index = 0; index < members; ++index) {
      // NCCL lets members share a GPU if it takes them to be on different hosts.
      const std::string host = gpus_to_test() < members ? fmt::format("NCCL_HOSTID={}", index) : "";
      processes_.emplace_back(
          fmt::format("{} {} {} {}", GetParam().variables, host, command, index), folder_.path());
    }
  }

  void start_under_mpirun(const std::string& command) {
    Process version("mpirun --version", folder_.path());
    ASSERT_EQ(version.exit_status(), 0) << version.errors();
    const std::size_t number = version.output().find(") ") + 2;
    mpi_version_ = version.output().substr(number, version.output().find('\n') - number);
    processes_.emplace_back(
        fmt::format("{} mpirun --bind-to none -np {} {}", GetParam().variables, members_, command),
        folder_.path());
  }

  std::string heard(const std::string& file) const {
    await("the file " + file, [&] { return std::filesystem::exists(folder_ / file); });
    return read_file(folder_ / file);
  }

  /// What a member has posted, or else what ended its part.
  std::string heard(std::string_view topic, int member) const {
    const std::string file = fmt::format("{}.{}", topic, member);
    const std::string outcome = fmt::format("outcome.{}", member);
    const auto exists = [&](const std::string& name) {
      return std::filesystem::exists(folder_ / name);
    };
    await("the file " + file, [&] { return exists(file) || exists(outcome); });
    return read_file(folder_ / (exists(file) ? file : outcome));
  }

  void tell(const std::string& file, std::string_view text = "") const {
    write_file(folder_ / "part", text);
    std::filesystem::rename(folder_ / "part", folder_ / file);
  }

  pid_t victim() const { return std::stoi(heard("pid", kVictim)); }

  std::vector<int> survivors() const {
    std::vector<int> members;
    for (int member = 0; member < members_; ++member) {
      if (member != kVictim) members.push_back(member);
    }
    return members;
  }

  void await_training() const {
    for (int member = 0; member < members_; ++member) ASSERT_EQ(heard("training", member), "");
  }

  /// Lets every process end, once the survivors have played their parts.
  void finish(bool has_killed = false) {
    for (const int member : survivors()) EXPECT_EQ(heard("outcome", member), "right") << member;
    tell("end");
    int member = 0;
    for (Process& process : processes_) {
      const bool is_killed = has_killed && member++ == kVictim;
      EXPECT_EQ(process.exit_status(), is_killed ? 128 + SIGKILL : 0);
    }
  }

  ScratchFolder folder_;
  std::list<Process> processes_;
  int members_ = 0;
  std::string mpi_version_;
};

TEST_P(Collectives, BlocksArriveWholeAndSumsHaveTheTreesBytes) {
  start("calls", 3);
  EXPECT_EQ(heard("outcome", kVictim), "right");
  finish();
  if (GetParam().is_mpi()) EXPECT_THAT(heard("library"), HasSubstr("v" + mpi_version_));
}

TEST_P(Collectives, AMemberAloneWorksUntilItIsAborted) {
  start("loss", 1);
  await_training();
  tell("verdict", "enough");
  EXPECT_EQ(heard("failure", 0), "enough");
  finish();
}

TEST_P(Collectives, SurvivorsOfAKilledPeerGoOnWithoutIt) {
  start("loss", 3);
  await_training();
  ::kill(victim(), SIGKILL);
  tell("verdict", "worker 1 is dead");
  for (const int member : survivors()) {
    // NCCL may have seen it first.
    EXPECT_THAT(heard("failure", member), testing::ContainsRegex("^(worker 1 is dead$|NCCL: )"));
  }
  finish(/*has_killed=*/true);
}

TEST_P(Collectives, AnAbortEndsTheWaitForAFrozenPeer) {
  start("loss", 3);
  await_training();
  freeze(victim());
  tell("verdict", "worker 1 is silent");
  for (const int member : survivors()) {
    // One survivor's abort may break the other's connections.
    EXPECT_THAT(heard("failure", member), testing::ContainsRegex("^(worker 1 is silent$|NCCL: )"));
    EXPECT_EQ(heard("outcome", member), "right");
  }
  ::kill(victim(), SIGCONT);
  EXPECT_EQ(heard("outcome", kVictim), "right");
  finish();
}

TEST_P(Collectives, TheDeadlineEndsAQuietWaitAndAThawedPeerGetsNothingWrong) {
  start("silence", 3);
  for (const int member : survivors()) {
    EXPECT_EQ(heard("failure", member), "waited in vain for worker 1");
    EXPECT_LT(std::stod(heard("load", member)), 0.25) << "of a core";
    EXPECT_EQ(heard("outcome", member), "right");
  }
  await_frozen(victim());
  ::kill(victim(), SIGCONT);
  EXPECT_EQ(heard("outcome", kVictim), "right");
  finish();
}

const std::string kEmulated = "LD_LIBRARY_PATH='" HOLDFAST_STAND_INS
                              "'${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} EMULATED_GPUS=90,90,90";

INSTANTIATE_TEST_SUITE_P(
    Over, Collectives,
    testing::Values(Route{"shared_memory", "shared_memory"}, Route{"tcp", "tcp"},
                    Route{"tls", "tls"}, Route{"mpi_tcp", "mpi"},
                    Route{"mpi_shared_memory", "mpi",
                          "OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_backing_directory=."},
                    Route{"emulated_staged", "staged", kEmulated},
                    Route{"emulated_nccl", "nccl", kEmulated}, Route{"gpu_staged", "staged"},
                    Route{"gpu_nccl", "nccl", "NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1"}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace holdfast::collectives_test
