// Who may talk to a job, and who learns its key.

#include <fcntl.h>
#include <fmt/core.h>

#include <sstream>

#include "core/base/error.h"
#include "core/net/socket.h"
#include "launch/supervisor/build_id.h"
#include "launch/supervisor/host_setup.h"
#include "tests/support/job_test.h"
#include "tests/support/tf_cluster.h"

namespace holdfast::stranger_test {
namespace {

namespace fs = std::filesystem;

FileDescriptor connect_and_send(std::uint16_t port, std::string_view bytes) {
  const Endpoint target = Endpoint::numeric("127.0.0.1", port).value();
  FileDescriptor socket = open_socket(target);
  ::fcntl(socket.get(), F_SETFL, 0);
  if (::connect(socket.get(), target.data(), target.size()) != 0) {
    throw Error(with_errno("connect"));
  }
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  return socket;
}

bool is_closed(const FileDescriptor& socket) {
  std::array<char, 256> answer{};
  const ssize_t count = ::recv(socket.get(), answer.data(), answer.size(), MSG_DONTWAIT);
  return count == 0 || (count < 0 && errno != EAGAIN);
}

class Strangers : public JobTest {
 protected:
  /// Where the job's processes listen on TCP.
  std::vector<std::string> listening_addresses() {
    std::vector<std::string> addresses;
    const auto own = processes();
    std::istringstream lines(run("ss --listening --tcp --numeric --processes").output());
    for (std::string line; std::getline(lines, line);) {
      const bool is_ours = std::ranges::any_of(own, [&](const auto& process) {
        return line.find(fmt::format("pid={},", process.first)) != std::string::npos;
      });
      std::string word;
      std::istringstream(line) >> word >> word >> word >> word;
      if (is_ours) addresses.push_back(word);
    }
    return addresses;
  }

  /// Expects the secrets nowhere but in control/key.
  void expect_secrecy(Process& job, const std::vector<std::string>& secrets) {
    disturb("worker 0", SIGKILL);
    std::map<std::string, std::string> places;
    for (const auto& [pid, arguments] : processes()) {
      places[fmt::format("arguments of {}", pid)] = arguments;
      places[fmt::format("arguments of {}", parent_of(pid))] = proc_file(parent_of(pid), "cmdline");
    }
    stop({&job});
    places.merge(snapshot());
    places.erase("control/key");
    places["the output"] = job.output() + job.errors();
    for (const auto& [place, text] : places) {
      for (const std::string& secret : secrets) EXPECT_EQ(text.find(secret), text.npos) << place;
    }
  }

  std::string secret_in(std::string_view file) const {
    const std::string line = read_file(path(file));
    return line.substr(0, line.find('\n'));
  }

  /// Writes ./holdfast-other, which is this program under another build's id, and returns that id.
  std::string make_other_build() const {
    std::string id(build_id());
    std::string program = read_file(HOLDFAST_PROGRAM);
    const std::size_t place = program.find(id);
    id.back() = 'x';
    write_file(path("holdfast-other"), program.replace(place, id.size(), id));
    fs::permissions(path("holdfast-other"), fs::perms::owner_all);
    return id;
  }

  const TfCluster cluster_{{{"chief", 1}, {"worker", 1}, {"ps", 1}}};
};

TEST_F(Strangers, GarbageAndSilenceAreDroppedAndCostNothing) {
  const std::string train = kTrainForever + "--set cluster.timeout_seconds=3";
  const std::vector tasks{&start(cluster_.task("chief") + train),
                          &start(cluster_.task("ps") + train)};
  await_training(1);

  const std::string hello = std::string("HOLDFAST\2\0\0\0", 12) + std::string(36, '\0');
  std::vector<FileDescriptor> strangers;
  for (const std::uint16_t port : {cluster_.port("chief"), cluster_.port("ps")}) {
    strangers.push_back(connect_and_send(port, "GET / HTTP/1.1\r\n\r\n"));
    strangers.push_back(connect_and_send(port, hello + std::string(1 << 16, '\xff')));
    strangers.push_back(connect_and_send(port, "HOLD"));
    for (int i = 0; i < 150; ++i) strangers.push_back(connect_and_send(port, ""));
  }
  Process& worker = start(cluster_.task("worker") + train);
  await_training(2);
  await("every stranger to be dropped", [&] { return std::ranges::all_of(strangers, is_closed); });
  stop({tasks[0], tasks[1], &worker});
  EXPECT_THAT(losses(), Not(Contains(testing::AnyOf(StartsWith("ps"), StartsWith("master")))));
  EXPECT_EQ(tasks[0]->errors(), "");
  expect_calm_weights_on_resuming();
}

TEST_F(Strangers, AReplicaOfAnotherJobOrWithOtherSettingsIsTurnedAway) {
  const std::vector tasks{&start(cluster_.task("chief") + kTrainForever),
                          &start(cluster_.task("ps") + kTrainForever)};
  await_training(1);
  const std::string worker = cluster_.task("worker");
  Process& elsewhere =
      start(worker + "holdfast train job.toml --model-dir other --set cluster.wait_seconds=1");
  EXPECT_THAT(refusal_of(worker + kTrainForever + "--set seed=4"), HasSubstr("was turned away"));
  EXPECT_EQ(elsewhere.exit_status(), 143);
  EXPECT_THAT(elsewhere.output(), HasSubstr("key"));
  stop(tasks);
  EXPECT_EQ(count_events("joined", "worker 0"), 0);
  EXPECT_THAT(losses(), IsEmpty());
  expect_calm_weights_on_resuming();
}

TEST_F(Strangers, AReplicaOfAnotherBuildIsRefusedByName) {
  const std::string other = make_other_build();
  const std::string train = kTrainForever + "--set cluster.timeout_seconds=3";
  const std::vector tasks{&start(cluster_.task("chief") + train),
                          &start(cluster_.task("ps") + train)};
  await_training(1);
  EXPECT_THAT(
      refusal_of(cluster_.task("worker") + "./holdfast-other" + train.substr(train.find(' '))),
      AllOf(HasSubstr(fmt::format("runs build {} of Holdfast, and this process build {}",
                                  build_id(), other)),
            HasSubstr("install the same one on every host")));
  stop(tasks);
  EXPECT_EQ(count_events("joined", "worker 0"), 0);
  EXPECT_THAT(read_file(path("out/logs/master-0.log")), HasSubstr("the peer runs build " + other));
}

TEST_F(Strangers, RanksOfTwoBuildsAreRefusedBeforeAnythingIsWritten) {
  const std::string other = make_other_build();
  const Process& job = run(fmt::format("mpirun -np 1 {} : -np 1 ./holdfast-other{}", kTrain,
                                       kTrain.substr(kTrain.find(' '))),
                           kBadInput);
  EXPECT_THAT(
      job.errors(),
      HasSubstr(fmt::format(
          "rank 1 on 127.0.0.1 runs build {} of Holdfast, and rank 0 on 127.0.0.1 runs build {};",
          other, build_id())));
  EXPECT_FALSE(fs::exists(path("out")));
}

TEST_F(Strangers, TheRanksGetTheKeyThoughMpiNeverCarriesItInTheClear) {
  Process& job = start(
      "mpirun -np 2 env ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 "
      "LD_PRELOAD='" HOLDFAST_MPI_RECORDER "'${LD_PRELOAD:+:$LD_PRELOAD} " +
      kTrainForever);
  await_training(2);
  stop({&job});
  const std::string secret = secret_in("out/control/key");
  const std::string salt = secret_in("out/control/salt");
  EXPECT_THAT(read_file(path("mpi-traffic")),
              AllOf(HasSubstr("public_key"), Not(HasSubstr(secret)), Not(HasSubstr(salt)),
                    Not(HasSubstr(JobKey::derive(secret, salt).to_hex()))));
}

TEST_F(Strangers, TheKeysFileIsTheOwnersAloneAndTheKeyIsNowhereElse) {
  Process& job = start("mpirun -np 2 " + kTrainForever);
  await_training(2);
  EXPECT_EQ(fs::status(path("out/control/key")).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  const std::string secret = secret_in("out/control/key");
  expect_secrecy(job, {secret, JobKey::derive(secret, secret_in("out/control/salt")).to_hex()});
}

TEST_F(Strangers, AKeyFromTheEnvironmentIsWrittenNowhereAndAJoinerNeedsIt) {
  write_file(path("hosts"), "localhost slots=1\n");
  const std::string key = "HOLDFAST_KEY=open-sesame ";
  Process& job = start(key + kTrainForever + "--hostfile hosts");
  await_training(1);
  const std::string join = "holdfast train --model-dir out --role worker";
  Process& wrong = start("HOLDFAST_KEY=open-barley " + join);
  await("the wrong key to be refused",
        [&] { return read_file(path("out/logs/master-0.log")).find("key") != std::string::npos; });
  wrong.signal(SIGTERM);
  wrong.exit_status();
  EXPECT_EQ(count_events("joined", "worker 1"), 0);
  start(key + join);
  await_training(2);

  EXPECT_FALSE(fs::exists(path("out/control/key")));
  expect_secrecy(
      job, {"open-sesame", JobKey::derive("open-sesame", secret_in("out/control/salt")).to_hex()});
}

TEST_F(Strangers, AJobOnOneHostListensOnLoopbackAlone) {
  for (const std::string launcher : {"", "mpirun -np 2 "}) {
    Process& job = start("env -u HOLDFAST_HOST " + launcher + kTrainForever +
                         (launcher.empty() ? "--ps 2 --workers 2" : "--ps 2"));
    await_progress();
    // The master, its page, the servers and the workers.
    EXPECT_THAT(listening_addresses(),
                AllOf(testing::SizeIs(6), testing::Each(StartsWith("127.0.0.1:"))));
    stop({&job});
  }
}

}  // namespace
}  // namespace holdfast::stranger_test
