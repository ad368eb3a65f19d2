// One suite for every back end. Each member is a process that runs member.cc.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <list>

#include "collectives/nccl_group.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace holdfast {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr int kVictim = 1;

struct BackEnd {
  std::string name;
  /// What member.cc calls it.
  std::string kind;
  std::string variables;
  std::string program = "collectives_member";

  bool is_mpi() const { return kind == "mpi"; }
  bool is_nccl() const { return kind == "nccl"; }
  bool needs_gpus() const { return name == "nccl"; }
  bool notices_death() const { return !is_mpi() && !is_nccl(); }
};

void PrintTo(const BackEnd& back_end, std::ostream* out) { *out << back_end.name; }

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

class Collectives : public testing::TestWithParam<BackEnd> {
 protected:
  void SetUp() override {
    if (GetParam().program != BackEnd().program && !std::filesystem::exists(program())) {
      GTEST_SKIP() << "this build has no NCCL module";
    }
    if (!GetParam().needs_gpus()) return;
    most_members_ = static_cast<int>(nccl_gpus());
    if (const std::string promised = variable("HOLDFAST_TEST_GPUS"); !promised.empty()) {
      ASSERT_EQ(most_members_, std::stoi(promised));
    }
    if (most_members_ == 0) GTEST_SKIP() << "there is no GPU, so NCCL is not run";
  }

  void TearDown() override {
    if (!HasFailure()) return;
    for (const Process& process : processes_) {
      fmt::print("{}\n{}{}\n", process.command(), process.output(), process.errors());
    }
  }

  static std::filesystem::path program() {
    return std::filesystem::read_symlink("/proc/self/exe").parent_path() / GetParam().program;
  }

  void start(std::string_view part, int members, bool loses_a_process = false) {
    loses_a_process_ = loses_a_process;
    members_ = std::min(members, most_members_);
    const std::string command =
        fmt::format("'{}' {} {} {}", program().string(), GetParam().kind, part, members_);
    if (GetParam().is_mpi()) return start_under_mpirun(command);
    for (int index = 0; index < members_; ++index) {
      processes_.emplace_back(fmt::format("{} {} {}", GetParam().variables, command, index),
                              folder_.path());
    }
  }

  void start_under_mpirun(const std::string& command) {
    Process version("mpirun --version", folder_.path());
    ASSERT_EQ(version.exit_status(), 0) << version.errors();
    const std::size_t number = version.output().find(") ") + 2;
    mpi_version_ = version.output().substr(number, version.output().find('\n') - number);
    const char* recovery = mpi_version_.starts_with("4.") ? "--enable-recovery" : "--with-ft ulfm";
    processes_.emplace_back(
        fmt::format("{} mpirun --bind-to none -np {} {} {}", GetParam().variables, members_,
                    loses_a_process_ ? recovery : "", command),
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

  void expect_wait_for_victim() const {
    for (const int member : survivors()) {
      const std::string failure = heard("failure", member);
      EXPECT_THAT(failure, StartsWith(GetParam().is_nccl() ? "nobody: " : "1: "));
      EXPECT_THAT(failure, HasSubstr(GetParam().is_nccl() ? "waited in vain for the other GPUs"
                                                          : "waited in vain for worker 1"));
    }
  }

  /// Lets every process end, once the survivors have played their parts.
  void finish() {
    for (const int member : survivors()) EXPECT_EQ(heard("outcome", member), "right") << member;
    tell("end", loses_a_process_ ? "abruptly" : "");
    for (Process& process : processes_) {
      const int status = process.exit_status();
      if (!loses_a_process_) EXPECT_EQ(status, 0);
    }
  }

  ScratchFolder folder_;
  std::list<Process> processes_;
  int most_members_ = 3;
  int members_ = 0;
  bool loses_a_process_ = false;
  std::string mpi_version_;
};

/// The tests that need a member to lose.
class CollectivesInTrouble : public Collectives {
 protected:
  void SetUp() override {
    Collectives::SetUp();
    if (most_members_ == 1) GTEST_SKIP() << "there is one GPU, so NCCL has no peer to lose";
  }
};

TEST_P(Collectives, EveryCallIsRightAtAnySize) {
  start("calls", most_members_);
  for (int member = 0; member < members_; ++member) EXPECT_EQ(heard("outcome", member), "right");
  finish();
  if (GetParam().is_mpi()) EXPECT_THAT(heard("library"), HasSubstr("v" + mpi_version_));
}

TEST_P(Collectives, AMemberAloneWorksUntilItIsAborted) {
  start("loss", 1);
  await_training();
  tell("verdict", "enough");
  EXPECT_EQ(heard("failure", 0), "nobody: enough");
  finish();
}

TEST_P(CollectivesInTrouble, SurvivorsOfAKilledPeerMakeANewGroup) {
  start("loss", 3, /*loses_a_process=*/true);
  await_training();
  ::kill(victim(), SIGKILL);
  tell("verdict", GetParam().notices_death() ? "" : "worker 1 is dead");
  for (const int member : survivors()) {
    const std::string failure = heard("failure", member);
    if (GetParam().notices_death()) {
      EXPECT_THAT(failure, testing::MatchesRegex("1: (worker . gave up: )?lost worker 1: .*"));
    } else {
      // The library may have seen it first.
      EXPECT_THAT(failure,
                  testing::ContainsRegex("^nobody: (worker 1 is dead|NCCL: )|^1: lost worker 1"));
    }
  }
  finish();
}

TEST_P(CollectivesInTrouble, AnAbortEndsTheWaitForAFrozenPeer) {
  start("loss", 3);
  await_training();
  freeze(victim());
  tell("verdict", "worker 1 is silent");
  for (const int member : survivors()) {
    EXPECT_THAT(heard("failure", member), testing::EndsWith(": worker 1 is silent"));
    EXPECT_EQ(heard("outcome", member), "right");
  }
  ::kill(victim(), SIGCONT);
  EXPECT_EQ(heard("outcome", kVictim), "right");
  finish();
}

TEST_P(CollectivesInTrouble, TheDeadlineEndsAQuietWaitAndAThawedPeerGetsNoWrongSum) {
  start("silence", 3);
  expect_wait_for_victim();
  for (const int member : survivors()) {
    EXPECT_LT(std::stod(heard("load", member)), 0.25) << "of a core";
    EXPECT_EQ(heard("outcome", member), "right");
  }
  await_frozen(victim());
  ::kill(victim(), SIGCONT);
  EXPECT_EQ(heard("outcome", kVictim), "right");
  finish();
}

TEST_P(CollectivesInTrouble, CallsThatDisagreeFail) {
  if (GetParam().is_nccl()) GTEST_SKIP() << "NCCL does not compare the members' calls";
  start("disagreement", 2);
  EXPECT_EQ(heard("failure", 0),
            "1: worker 1 is in a sum of 6 floats, and worker 0 in a sum of 5 floats");
  EXPECT_EQ(heard("failure", 1),
            "0: worker 0 is in a sum of 5 floats, and worker 1 in a sum of 6 floats");
  finish();
}

const auto kBackEnds =
    testing::Values(BackEnd{"shared_memory", "shared_memory"}, BackEnd{"tcp", "tcp"},
                    BackEnd{"tls", "tls"}, BackEnd{"mpi_tcp", "mpi"},
                    BackEnd{"mpi_shared_memory", "mpi",
                            "OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_backing_directory=."},
                    BackEnd{"stand_in", "nccl", "", "collectives_stand_in"},
                    BackEnd{"nccl", "nccl", "NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1"});

INSTANTIATE_TEST_SUITE_P(Over, Collectives, kBackEnds, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Over, CollectivesInTrouble, kBackEnds, testing::PrintToStringParamName());

}  // namespace
}  // namespace holdfast
