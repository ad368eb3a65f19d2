#include "launch/launchers/launchers.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

#include "core/base/error.h"
#include "core/base/text.h"
#include "launch/launchers/strategy_choice.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

bool has_role(const Rank& rank) { return rank.role.has_value(); }

std::uint32_t servers_to_start(const Job& job, const ClusterFlags& flags) {
  return needs_servers(job) ? flags.servers.value_or(std::max(job.cluster.ps_copies, 1U)) : 0;
}

void require_enough_servers(const Job& job, std::uint32_t servers) {
  if (servers == 0 || servers >= job.cluster.ps_copies) return;
  throw InputError(fmt::format("cluster.ps_copies = {} needs as many servers, and the job has {}",
                               job.cluster.ps_copies, counted(servers, "server")));
}

Task worker_task(const Job& job, std::uint32_t index, const Address& address) {
  return {.name = {.role = Role::worker, .index = index},
          .address = job.train.strategy == Strategy::allreduce ? address : Address{}};
}

/// The ranks that run each server: round the hosts, and within a host round its ranks.
std::vector<std::size_t> spread_servers(const Job& job, const ClusterFlags& flags,
                                        std::span<const Rank> ranks) {
  std::vector<std::size_t> owners;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank].role == Role::ps) owners.push_back(rank);
  }
  if (!owners.empty() || !needs_servers(job)) return owners;

  // If every rank has its one role, the servers still have to run somewhere.
  const bool has_free_rank =
      std::ranges::any_of(ranks, [](const Rank& rank) { return !rank.role; });
  std::vector<std::vector<std::size_t>> hosts;
  std::map<std::string, std::size_t> host_index;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (has_free_rank && ranks[rank].role) continue;
    const auto [entry, is_new] = host_index.try_emplace(ranks[rank].host, hosts.size());
    if (is_new) hosts.emplace_back();
    hosts[entry->second].push_back(rank);
  }
  const std::size_t servers =
      flags.servers.value_or(std::max<std::size_t>(hosts.size(), job.cluster.ps_copies));
  for (std::size_t server = 0; server < servers; ++server) {
    const std::vector<std::size_t>& host = hosts[server % hosts.size()];
    owners.push_back(host[server / hosts.size() % host.size()]);
  }
  return owners;
}

}  // namespace

ClusterSpec local_cluster(const Job& job, const ClusterFlags& flags, std::uint32_t cores,
                          const std::string& host) {
  if (flags.role == Role::master) {
    require_enough_servers(job, flags.servers.value_or(0));
    return {.tasks = {{.name = {.role = Role::master}, .address = {.host = host}}},
            .workers = flags.workers.value_or(0),
            .servers = flags.servers.value_or(0)};
  }
  const Address loopback{.host = std::string(kLoopback)};
  ClusterSpec spec{.tasks = {{.name = {.role = Role::master}, .address = loopback}},
                   .workers = flags.workers.value_or(
                       std::clamp(cores / job.train.threads, 1U, job.train.slices)),
                   .servers = servers_to_start(job, flags)};
  require_enough_servers(job, spec.servers);
  for (std::uint32_t index = 0; index < spec.servers; ++index) {
    spec.tasks.push_back({.name = {.role = Role::ps, .index = index}, .address = loopback});
  }
  for (std::uint32_t index = 0; index < spec.workers; ++index) {
    spec.tasks.push_back(worker_task(job, index, loopback));
  }
  return spec;
}

std::optional<std::size_t> chief_among(std::span<const Rank> ranks) {
  auto chief = std::ranges::find(ranks, std::optional(Role::master), &Rank::role);
  if (chief == ranks.end()) chief = std::ranges::find_if_not(ranks, has_role);
  if (chief == ranks.end()) return std::nullopt;
  return chief - ranks.begin();
}

ClusterSpec rank_cluster(const Job& job, const ClusterFlags& flags, std::span<const Rank> ranks,
                         std::size_t own) {
  if (flags.workers) throw InputError(std::string(kWorkersUnderMpirun));
  if (std::ranges::count(ranks, std::optional(Role::master), &Rank::role) > 1) {
    throw InputError("more than one rank has --role master");
  }
  const bool is_one_host =
      std::ranges::count(ranks, ranks[own].host, &Rank::host) == std::ssize(ranks);
  const Address address{.host = is_one_host ? std::string(kLoopback) : ranks[own].host};

  ClusterSpec spec;
  if (chief_among(ranks) == own) spec.tasks.push_back({{.role = Role::master}, address});
  for (const std::size_t owner : spread_servers(job, flags, ranks)) {
    if (owner == own) spec.tasks.push_back({{.role = Role::ps, .index = spec.servers}, address});
    ++spec.servers;
  }
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const Role role = ranks[rank].role.value_or(Role::worker);
    if (role != Role::worker && role != Role::evaluator) continue;
    const std::uint32_t index = role == Role::worker ? spec.workers++ : spec.evaluators++;
    if (rank != own) continue;
    spec.tasks.push_back(role == Role::worker ? worker_task(job, index, address)
                                              : Task{.name = {.role = role, .index = index}});
  }
  require_enough_servers(job, spec.servers);
  return spec;
}

ClusterSpec host_cluster(const Job& job, const ClusterFlags& flags, std::span<const Rank> ranks,
                         std::size_t own) {
  ClusterSpec spec = rank_cluster(job, flags, ranks, own);
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (rank == own || ranks[rank].host != ranks[own].host) continue;
    const std::vector<Task> tasks = rank_cluster(job, flags, ranks, rank).tasks;
    spec.tasks.insert(spec.tasks.end(), tasks.begin(), tasks.end());
  }
  return spec;
}

TaskNumber place_among(std::span<const std::string> hosts, std::size_t own) {
  std::map<std::string_view, std::uint32_t> numbers;
  for (const std::string& host : hosts) numbers.try_emplace(host, numbers.size());
  return {.task = static_cast<std::uint32_t>(own),
          .tasks = static_cast<std::uint32_t>(hosts.size()),
          .host = numbers.at(hosts[own]),
          .hosts = static_cast<std::uint32_t>(numbers.size()),
          .is_first_on_host = &*std::ranges::find(hosts, hosts[own]) == &hosts[own]};
}

ClusterSpec numbered_cluster(const Job& job, const ClusterFlags& flags, const TaskNumber& own,
                             std::uint32_t cores, const std::string& host) {
  const std::uint32_t slices_each = (job.train.slices + own.tasks - 1) / own.tasks;
  const std::uint32_t workers_each = flags.workers.value_or(
      own.fills_host ? std::clamp(cores / job.train.threads, 1U, slices_each) : 1U);
  const std::uint32_t servers = flags.servers.value_or(std::max(own.hosts, job.cluster.ps_copies));
  ClusterSpec spec{.workers = workers_each * own.tasks,
                   .servers = needs_servers(job) ? servers : 0};
  require_enough_servers(job, spec.servers);

  const Address address{.host = own.hosts == 1 ? std::string(kLoopback) : host};
  if (own.task == 0) spec.tasks.push_back({{.role = Role::master}, address});
  for (std::uint32_t index = own.host; own.is_first_on_host && index < spec.servers;
       index += own.hosts) {
    spec.tasks.push_back({{.role = Role::ps, .index = index}, address});
  }
  for (std::uint32_t index = 0; index < workers_each; ++index) {
    spec.tasks.push_back(worker_task(job, own.task * workers_each + index, address));
  }
  return spec;
}

ClusterSpec configured_cluster(const Job& job, const ClusterFlags& flags, ClusterSpec spec) {
  if (flags.workers)
    throw InputError("--workers is for a local job; here TF_CONFIG or CLUSTER_SPEC lists them");
  require_enough_servers(job, spec.servers);
  spec.evaluators = 1;
  if (!flags.role) return spec;
  std::erase_if(spec.tasks, [&](const Task& task) { return task.name.role != *flags.role; });
  if (spec.tasks.empty()) {
    throw InputError(fmt::format("--role {} is not among the roles of TF_CONFIG's task",
                                 to_string(*flags.role)));
  }
  spec.master_is_contested &= flags.role == Role::master;
  return spec;
}

ClusterSpec settle_cluster(Job& job, const ClusterFlags& flags, std::string_view tf_config,
                           std::uint32_t cores, const std::string& host) {
  const std::optional<ClusterSpec> listed = parse_tf_config(tf_config, 0).cluster;
  // Some tasks of a dynamic cluster cannot see whether it has servers.
  settle_strategy(job, flags.servers, listed && listed->master && listed->servers == 0);
  if (!listed) return local_cluster(job, flags, cores, host);

  TfConfig config = parse_tf_config(tf_config, servers_to_start(job, flags));
  config.cluster.value().host = config.worker_address.host;
  for (Task& task : config.cluster->tasks) {
    if (task.name.role == Role::worker)
      task = worker_task(job, task.name.index, config.worker_address);
  }
  return configured_cluster(job, flags, *config.cluster);
}

}  // namespace holdfast
