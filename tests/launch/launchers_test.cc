#include "launch/launchers/launchers.h"

#include <gmock/gmock.h>

#include "core/base/error.h"

namespace holdfast::launchers_test {
namespace {

using testing::ElementsAre;

Job job_with(std::uint32_t slices, std::uint32_t copies = 0, std::uint32_t threads = 1) {
  return {.train = {.slices = slices, .threads = threads}, .cluster = {.ps_copies = copies}};
}

/// "master@host, worker 0".
std::string tasks_of(const ClusterSpec& spec) {
  std::string text;
  for (const Task& task : spec.tasks) {
    text += (text.empty() ? "" : ", ") + to_string(task.name);
    if (!task.address.host.empty()) text += "@" + task.address.host;
  }
  return text;
}

std::vector<std::string> tasks_by_rank(const std::vector<Rank>& ranks,
                                       const ClusterFlags& flags = {}, std::uint32_t copies = 0) {
  std::vector<std::string> tasks;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    tasks.push_back(tasks_of(rank_cluster(job_with(4, copies), flags, ranks, rank)));
  }
  return tasks;
}

auto is_refused(const std::string& words) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(words));
}

TEST(LocalCluster, HasEveryRoleOnLoopback) {
  const ClusterSpec spec = local_cluster(job_with(4), {.workers = 2, .servers = 2}, 64, "node");
  EXPECT_EQ(tasks_of(spec), "master@127.0.0.1, ps 0@127.0.0.1, ps 1@127.0.0.1, worker 0, worker 1");
  EXPECT_EQ(spec.workers, 2);
  EXPECT_EQ(spec.servers, 2);
}

TEST(LocalCluster, FillsTheCoresWithWorkersThatHaveWork) {
  EXPECT_EQ(local_cluster(job_with(16), {}, 6, "node").workers, 6);
  EXPECT_EQ(local_cluster(job_with(4), {}, 6, "node").workers, 4);
  EXPECT_EQ(local_cluster(job_with(16, 1, 4), {}, 9, "node").workers, 2);
  EXPECT_EQ(local_cluster(job_with(16, 1, 4), {}, 2, "node").workers, 1);
}

TEST(LocalCluster, HasAServerForEachCopy) {
  EXPECT_EQ(local_cluster(job_with(4, 2), {}, 2, "node").servers, 2);
  EXPECT_THAT([] { local_cluster(job_with(4, 2), {.servers = 1}, 2, "node"); },
              is_refused("cluster.ps_copies = 2"));
}

TEST(LocalCluster, AMasterAloneIsReachedByItsHostAndAwaitsTheOthers) {
  const ClusterSpec spec =
      local_cluster(job_with(4), {.servers = 3, .role = Role::master}, 2, "node");
  EXPECT_EQ(tasks_of(spec), "master@node");
  EXPECT_EQ(spec.workers, 0);
  EXPECT_EQ(spec.servers, 3);
}

TEST(ChiefAmong, IsTheMasterOrElseTheFirstRankWithNoRole) {
  EXPECT_EQ(chief_among(std::vector<Rank>{{"a"}, {"a", Role::master}}), 1);
  EXPECT_EQ(chief_among(std::vector<Rank>{{"a", Role::ps}, {"a"}, {"a"}}), 1);
  EXPECT_EQ(chief_among(std::vector<Rank>{{"a", Role::ps}, {"a", Role::worker}}), std::nullopt);
}

TEST(RankCluster, OneHostStaysOnLoopback) {
  EXPECT_THAT(tasks_by_rank({{"a"}}), ElementsAre("master@127.0.0.1, ps 0@127.0.0.1, worker 0"));
  EXPECT_THAT(
      tasks_by_rank({{"a"}, {"a"}}, {}, 2),
      ElementsAre("master@127.0.0.1, ps 0@127.0.0.1, worker 0", "ps 1@127.0.0.1, worker 1"));
}

TEST(RankCluster, ServersGoRoundTheHostsAndThenRoundTheirRanks) {
  const std::vector<Rank> ranks{{"a"}, {"a"}, {"b"}, {"b"}};
  EXPECT_THAT(tasks_by_rank(ranks), ElementsAre("master@a, ps 0@a, worker 0", "worker 1",
                                                "ps 1@b, worker 2", "worker 3"));
  EXPECT_THAT(tasks_by_rank(ranks, {.servers = 3}),
              ElementsAre("master@a, ps 0@a, worker 0", "ps 2@a, worker 1", "ps 1@b, worker 2",
                          "worker 3"));
}

TEST(HostCluster, HoldsTheTasksOfAllRanksThatShareMemory) {
  const std::vector<Rank> ranks{{"a"}, {"b"}, {"a"}, {"b"}};
  EXPECT_EQ(tasks_of(host_cluster(job_with(4), {}, ranks, 3)), "worker 3, ps 1@b, worker 1");
}

TEST(RankCluster, ARankWithARoleHasThatOneAlone) {
  const std::vector<Rank> ranks{
      {"a", Role::worker}, {"a", Role::evaluator}, {"b", Role::master}, {"c", Role::ps}, {"c"}};
  EXPECT_THAT(tasks_by_rank(ranks),
              ElementsAre("worker 0", "evaluator 0", "master@b", "ps 0@c", "worker 1"));
  const ClusterSpec spec = rank_cluster(job_with(4), {}, ranks, 0);
  EXPECT_EQ(spec.workers, 2);
  EXPECT_EQ(spec.servers, 1);
}

TEST(PlaceAmong, NumbersHostsAsTheyFirstAppear) {
  const std::vector<std::string> hosts{"b", "a", "b", "a", "b"};
  const TaskNumber first = place_among(hosts, 1);
  EXPECT_EQ(std::tuple(first.task, first.tasks, first.host, first.hosts), std::tuple(1, 5, 1, 2));
  EXPECT_TRUE(first.is_first_on_host);
  EXPECT_EQ(place_among(hosts, 4).host, 0);
  EXPECT_FALSE(place_among(hosts, 4).is_first_on_host);
}

TEST(RankCluster, ServersRunSomewhereEvenIfNoRankIsOne) {
  EXPECT_THAT(tasks_by_rank({{"a", Role::master}, {"b", Role::worker}}),
              ElementsAre("master@a, ps 0@a", "ps 1@b, worker 0"));
}

TEST(RankCluster, RefusesWhatCouldNotRun) {
  EXPECT_THAT([] { tasks_by_rank({{"a"}}, {.workers = 2}); }, is_refused("-np counts them"));
  EXPECT_THAT([] { tasks_by_rank({{"a", Role::master}, {"a", Role::master}}); },
              is_refused("more than one rank"));
  EXPECT_THAT([] { tasks_by_rank({{"a"}, {"a", Role::ps}}, {}, 2); }, is_refused("ps_copies"));
}

TEST(ConfiguredCluster, ARoleNarrowsTheTask) {
  const ClusterSpec chief{.tasks = {{.name = {.role = Role::master}}, {.name = {.index = 3}}},
                          .workers = 4,
                          .servers = 1,
                          .evaluators = 1,
                          .master_is_contested = true};
  EXPECT_EQ(configured_cluster(job_with(4), {}, chief), chief);
  const ClusterSpec worker = configured_cluster(job_with(4), {.role = Role::worker}, chief);
  EXPECT_EQ(tasks_of(worker), "worker 3");
  EXPECT_FALSE(worker.master_is_contested);

  EXPECT_THAT([&] { configured_cluster(job_with(4), {.role = Role::ps}, chief); },
              is_refused("--role ps is not among"));
  EXPECT_THAT([&] { configured_cluster(job_with(4), {.workers = 2}, chief); },
              is_refused("TF_CONFIG or CLUSTER_SPEC lists them"));
  EXPECT_THAT([&] { configured_cluster(job_with(4, 2), {}, chief); }, is_refused("ps_copies"));
}

TEST(NumberedCluster, PutsAHostsServersOnItsFirstTask) {
  // Dealt round the hosts, as by `srun --distribution=cyclic`.
  const auto tasks = [](std::uint32_t task, const ClusterFlags& flags) {
    const TaskNumber number{
        .task = task, .tasks = 4, .host = task % 2, .hosts = 2, .is_first_on_host = task < 2};
    return tasks_of(numbered_cluster(job_with(4), flags, number, 64, task % 2 == 0 ? "a" : "b"));
  };
  EXPECT_EQ(tasks(0, {}), "master@a, ps 0@a, worker 0");
  EXPECT_EQ(tasks(1, {}), "ps 1@b, worker 1");
  EXPECT_EQ(tasks(2, {}), "worker 2");
  EXPECT_EQ(tasks(0, {.servers = 3}), "master@a, ps 0@a, ps 2@a, worker 0");
  EXPECT_EQ(tasks(1, {.servers = 1}), "worker 1");
}

TEST(NumberedCluster, SharesTheSlicesAmongWholeHosts) {
  const TaskNumber second{.task = 1, .tasks = 3, .host = 1, .hosts = 3, .fills_host = true};
  const ClusterSpec spec = numbered_cluster(job_with(4), {}, second, 64, "b");
  EXPECT_EQ(tasks_of(spec), "ps 1@b, worker 2, worker 3");
  EXPECT_EQ(spec.workers, 6);
  EXPECT_EQ(tasks_of(numbered_cluster(job_with(16), {}, second, 1, "b")), "ps 1@b, worker 1");
}

TEST(NumberedCluster, OfOneHostStaysOnLoopback) {
  EXPECT_EQ(tasks_of(numbered_cluster(job_with(4), {}, {.tasks = 2}, 64, "node")),
            "master@127.0.0.1, ps 0@127.0.0.1, worker 0");
}

}  // namespace
}  // namespace holdfast::launchers_test
