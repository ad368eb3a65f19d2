// The workers of a host add their gradients before they push to a server on another.

#include <fmt/core.h>

#include <csignal>

#include "tests/support/job_test.h"

namespace holdfast::teams_test {
namespace {

/// The toy's own five would not divide evenly.
const std::string kFourSlices = "--set train.slices=4 ";

class Teams : public JobTest {
 protected:
  std::size_t count_in_log(std::string_view worker, std::string_view words) const {
    const std::string log = read_file(path(fmt::format("out/logs/{}.log", worker)));
    std::size_t count = 0;
    for (std::size_t at = 0; (at = log.find(words, at)) != std::string::npos; ++at) ++count;
    return count;
  }

  /// The server's host is another address of the loopback interface.
  Process& start_workers(std::size_t workers, const std::string& settings = "") {
    const std::string train = kTrainForever + kFourSlices + settings;
    Process& job = start(fmt::format(
        "mpirun -np {0} {1} : -np 1 env HOLDFAST_HOST=127.0.0.2 {1} --role ps", workers, train));
    await_training(workers);
    return job;
  }

  /// Until worker 0 is in more teams of these `members` than `earlier`, and trains on their sums.
  void await_team(const std::string& members, std::size_t earlier = 0) const {
    await("a team", [&] { return teams_of(members) > earlier; });
    std::size_t lone_pushes = 0;
    Step since = status().step;
    await("50 steps in a row on its sums", [&] {
      const Step step = status().step;
      const std::size_t now = count_in_log("worker-0", "pushes alone");
      if (std::exchange(lone_pushes, now) != now) since = step;
      return step > since + 50;
    });
  }

  std::size_t teams_of(const std::string& members) const {
    return count_in_log("worker-0", "a team of workers " + members + "\n");
  }
};

TEST_F(Teams, OfFourGiveTheBytesOfAWorkerAlone) {
  Process& job = start_workers(4);
  await_team("0, 1, 2, 3");
  stop({&job});
  expect_calm_weights_on_resuming(kFourSlices);
}

TEST_F(Teams, AddALargeModelInCompressedBuckets) {
  const std::string large = "--set model.layers.hidden.units=33000 --set cluster.compression=bf16 ";
  Process& job = start_workers(2, large);
  await_team("0, 1");
  stop({&job});
  expect_calm_weights_on_resuming(kFourSlices + large);
}

TEST_F(Teams, OutliveTheirMembersAndEveryOtherReplica) {
  Process& job = start_workers(2);
  await_team("0, 1");
  for (const char* victim : {"worker 1", "worker 0", "master", "ps 0"}) {
    const std::size_t teams = teams_of("0, 1");
    disturb(victim, SIGKILL);
    await_team("0, 1", teams);
  }
  stop({&job});
  expect_calm_weights_on_resuming(kFourSlices);
}

TEST_F(Teams, AFrozenMemberIsTheOneToBlame) {
  Process& job = start_workers(2);
  await_team("0, 1");
  disturb("worker 1", SIGSTOP);
  EXPECT_EQ(count_events("recovery", "worker 0"), 0);
  stop({&job});
  expect_calm_weights_on_resuming(kFourSlices);
}

TEST_F(Teams, AreNotFormedBesideTheirServers) {
  Process& job = start(kTrainForever + kFourSlices + "--workers 4");
  await_training(4);
  const Step began = status().step;
  await("some steps", [&] { return status().step > began + 200; });
  stop({&job});
  EXPECT_EQ(count_in_log("worker-0", "a team of"), 0);
}

}  // namespace
}  // namespace holdfast::teams_test
