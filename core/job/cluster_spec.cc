#include "core/job/cluster_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "core/job/json_text.h"
#include "core/job/table.h"

namespace holdfast {
namespace {

constexpr std::uint32_t kMaxIndex = 1'000'000;

/// What platforms call their tasks, and the role of each. The chief is Role::master.
constexpr std::array<std::string_view, 9> kTaskTypes = {
    "chief", "master",      "workerpool0", "worker",     "workerpool1",
    "ps",    "workerpool2", "evaluator",   "workerpool3"};
constexpr std::array<Role, kTaskTypes.size()> kTaskRoles = {
    Role::master, Role::master, Role::master,    Role::worker,   Role::worker,
    Role::ps,     Role::ps,     Role::evaluator, Role::evaluator};

/// The tasks of one role that the cluster lists.
struct Group {
  std::string key;
  std::map<std::uint32_t, Address> addresses;
};

struct Listing {
  std::map<Role, Group> groups;
  /// Kubeflow's dynamic workers: each task sees only a part of the cluster, and nobody the chief.
  bool dynamic = false;

  const Group& operator[](Role role) const { return groups.at(role); }
};

/// Platforms write null for what they do not have.
const Value* present(const Value& table, std::string_view key) {
  const Value* value = table.find(key);
  return value != nullptr && value->type != Value::Type::null ? value : nullptr;
}

std::optional<std::uint32_t> parse_decimal(std::string_view text, std::uint32_t most) {
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number > most) return std::nullopt;
  return number;
}

Address read_address(const Value& value) {
  std::string_view text = value.text;
  if (text.starts_with("grpc://")) text.remove_prefix(std::string_view("grpc://").size());
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const bool host_is_fine = !host.empty() && std::ranges::none_of(host, [&](unsigned char letter) {
    return letter <= ' ' || letter == '/' || letter == ',' || letter == '[' || letter == ']' ||
           (letter == ':' && !bracketed);
  });
  const std::uint32_t port = parse_decimal(text.substr(colon + 1), 65535).value_or(0);
  if (colon == std::string_view::npos || !host_is_fine || port == 0) {
    refuse_as_not(value, R"("host:port" or "[IPv6]:port" with a port from 1 to 65535)");
  }
  return {.host = std::string(host), .port = static_cast<std::uint16_t>(port)};
}

Group read_group(const Value& value) {
  const bool sparse = value.type == Value::Type::table;
  if (!sparse && value.type != Value::Type::list) refuse_as_not(value, "a list of addresses");
  Group group{.key = value.key};
  for (const Value& item : value.items) {
    const std::optional<std::uint32_t> index =
        sparse ? parse_decimal(item.key, kMaxIndex) : group.addresses.size();
    if (!index) refuse(value, "has the key " + in_quotes(item.key) + ", which is not an index");
    if (!group.addresses.emplace(*index, read_address(item)).second) {
      refuse(value, fmt::format("lists index {} twice", *index));
    }
  }
  return group;
}

/// The master and the servers each listen at their address, so those must differ.
void require_distinct_addresses(const Value& cluster, const Listing& listing) {
  std::map<std::string, std::string> owners;
  for (const auto& [role, group] : listing.groups) {
    const bool hosts_master = role == Role::worker && listing[Role::master].addresses.empty();
    for (const auto& [index, address] : group.addresses) {
      if (role != Role::master && role != Role::ps && !(hosts_master && index == 0)) continue;
      const std::string task = fmt::format("{} {}", group.key, index);
      if (const auto [owner, is_new] = owners.emplace(to_string(address), task); !is_new) {
        refuse(cluster,
               fmt::format("gives {} to both {} and {}", owner->first, owner->second, task));
      }
    }
  }
}

Listing read_listing(const Value& cluster) {
  Listing listing;
  for (std::size_t i = 0; i < kTaskTypes.size(); ++i) {
    Group& group = listing.groups[kTaskRoles[i]];
    const Value* value = present(cluster, kTaskTypes[i]);
    Group found = value != nullptr ? read_group(*value) : Group{};
    if (found.addresses.empty()) continue;
    if (!group.addresses.empty()) {
      refuse(cluster, fmt::format("lists both {} and {}: use one name", group.key, found.key));
    }
    group = std::move(found);
  }

  const Group& chief = listing[Role::master];
  const auto& workers = listing[Role::worker].addresses;
  if (chief.addresses.empty()) {
    const Value* listed = present(cluster, "worker");
    const bool sparse = listed != nullptr && listed->type == Value::Type::table;
    listing.dynamic =
        cluster.key == "sparseCluster" || (sparse && (workers.size() < 2 || !workers.contains(0)));
    if (!listing.dynamic && !workers.contains(0)) {
      refuse(cluster, "lists no chief, master or worker 0");
    }
  } else if (chief.addresses.size() > 1 || !chief.addresses.contains(0)) {
    refuse(cluster.at(chief.key), "must list exactly one task, with index 0");
  }
  require_distinct_addresses(cluster, listing);
  return listing;
}

ReplicaName read_task(const Value& task) {
  if (task.type != Value::Type::table) refuse_as_not(task, "an object");
  const Value* type = present(task, "type");
  if (type == nullptr) refuse(task, "has no type");
  ReplicaName name{.role = kTaskRoles.at(form::Choice{kTaskTypes}.index_of(*type))};
  const bool only_one = name.role == Role::master || name.role == Role::evaluator;

  const Value* index = present(task, "index");
  if (index == nullptr) {
    if (!only_one) refuse(task, "has no index");
    return name;
  }
  if (const auto spelt = parse_decimal(index->text, kMaxIndex)) {
    name.index = *spelt;
  } else {
    form::Whole{.least = 0, .most = kMaxIndex}.read(*index, name.index);
  }
  if (only_one && name.index != 0) refuse_as_not(*index, "0 for the " + type->text);
  return name;
}

const Address& own_address(const Value& task, ReplicaName name, const Listing& listing) {
  const auto& addresses = listing[name.role].addresses;
  // A dynamic cluster shows a server only itself, whatever its index.
  if (listing.dynamic && name.role == Role::ps && addresses.size() == 1) {
    return addresses.begin()->second;
  }
  if (!addresses.contains(name.index)) {
    refuse(task, fmt::format("is {} {}, which the cluster does not list (it has {} of that type)",
                             task.at("type").text, name.index, addresses.size()));
  }
  return addresses.at(name.index);
}

void add_servers(ClusterSpec& spec, const std::string& host) {
  for (std::uint32_t i = 0; i < spec.servers; ++i) {
    spec.tasks.push_back({.name = {.role = Role::ps, .index = i}, .address = {.host = host}});
  }
}

ClusterSpec fixed_cluster(const Value& task, const Listing& listing,
                          std::uint32_t default_servers) {
  const ReplicaName name = read_task(task);
  const Group& chief = listing[Role::master];
  const auto& workers = listing[Role::worker].addresses;
  const auto& servers = listing[Role::ps].addresses;
  const bool has_chief = !chief.addresses.empty();
  ClusterSpec spec{
      .master = (has_chief ? chief.addresses : workers).at(0),
      .workers = static_cast<std::uint32_t>(workers.size()) + (has_chief ? 1 : 0),
      .servers = servers.empty() ? default_servers : static_cast<std::uint32_t>(servers.size())};

  if (name.role == Role::evaluator) {
    if (chief.key == "master") refuse(task, "is an evaluator, which needs a chief, not a master");
    spec.tasks.push_back({.name = name});
    return spec;
  }
  const Address& address = own_address(task, name, listing);
  if (name == ReplicaName{.role = has_chief ? Role::master : Role::worker, .index = 0}) {
    const std::uint32_t worker = has_chief && !workers.empty() ? workers.rbegin()->first + 1 : 0;
    spec.tasks.push_back({.name = {.role = Role::master}, .address = address});
    spec.tasks.push_back({.name = {.role = Role::worker, .index = worker}});
    if (servers.empty()) add_servers(spec, address.host);
  } else {
    spec.tasks.push_back({.name = name, .address = name.role == Role::ps ? address : Address{}});
  }
  return spec;
}

ClusterSpec dynamic_cluster(const Value& task, const Listing& listing,
                            std::uint32_t default_servers) {
  const ReplicaName name = read_task(task);
  ClusterSpec spec{.master_is_contested = name.role == Role::master};
  if (name.role != Role::worker) {
    spec.tasks.push_back({.name = name});
    if (name.role == Role::ps) spec.tasks.back().address = own_address(task, name, listing);
    return spec;
  }

  // Only workers see the servers, so it falls to worker 0 to start some if there are none.
  const Address& address = own_address(task, name, listing);
  const auto& servers = listing[Role::ps].addresses;
  spec.servers = servers.empty() ? default_servers : static_cast<std::uint32_t>(servers.size());
  if (name.index == 0) {
    spec.master_is_contested = true;
    spec.tasks.push_back({.name = {.role = Role::master}, .address = address});
  }
  spec.tasks.push_back({.name = name});
  if (name.index == 0 && servers.empty()) add_servers(spec, address.host);
  return spec;
}

Address worker_address(const Value& task, const Listing& listing, const ClusterSpec& spec) {
  const auto has = [&](Role role) {
    return std::ranges::any_of(spec.tasks, [&](const Task& own) { return own.name.role == role; });
  };
  if (!has(Role::worker)) return {};
  const Address& listed = own_address(task, read_task(task), listing);
  return has(Role::master) ? Address{.host = listed.host} : listed;
}

TfConfig read_cluster(const Value& root, std::uint32_t default_servers) {
  const Value* cluster = nullptr;
  for (const std::string_view key : {"sparseCluster", "cluster"}) {
    const Value* value = present(root, key);
    if (value == nullptr) continue;
    if (value->type != Value::Type::table) refuse_as_not(*value, "an object");
    if (!value->items.empty()) cluster = value;
  }
  const Value* task = present(root, "task");
  if (cluster == nullptr) {
    // Any other task would train a whole job by itself, beside the one it was meant to join.
    if (task != nullptr && present(*task, "type") != nullptr &&
        present(*task, "index") != nullptr) {
      const ReplicaName name = read_task(*task);
      if (name.index != 0 || name.role == Role::ps || name.role == Role::evaluator) {
        refuse(*task, fmt::format("is {}, but there is no cluster", to_string(name)));
      }
    }
    return {};
  }
  const Listing listing = read_listing(*cluster);
  if (task == nullptr) refuse(root, "has a cluster but no task");
  const ClusterSpec spec =
      (listing.dynamic ? dynamic_cluster : fixed_cluster)(*task, listing, default_servers);
  return {.cluster = spec, .worker_address = worker_address(*task, listing, spec)};
}

std::optional<std::string> read_trial(const Value& root) {
  const Value* task = present(root, "task");
  const Value* trial = task != nullptr ? present(*task, "trial") : nullptr;
  if (trial == nullptr) return std::nullopt;
  if (trial->type == Value::Type::integer) return format_json(*trial);
  if (trial->type != Value::Type::text) refuse_as_not(*trial, "a name or a whole number");
  return trial->text.empty() ? std::nullopt : std::optional(trial->text);
}

}  // namespace

TfConfig parse_tf_config(std::string_view json, std::uint32_t default_servers,
                         std::string_view variable) {
  if (json.find_first_not_of(" \t\r\n") == std::string_view::npos) return {};
  Value root = parse_json(json, variable);
  if (root.type != Value::Type::table) refuse_as_not(root, "a JSON object");
  assign_paths(root);
  TfConfig config = read_cluster(root, default_servers);
  config.trial = read_trial(root);
  if (const Value* folder = present(root, "model_dir")) {
    form::Path::read(*folder, config.model_dir.emplace());
  }
  return config;
}

}  // namespace holdfast
