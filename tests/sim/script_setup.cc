#include "tests/sim/script_setup.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/job/job_file.h"

namespace holdfast::sim {
namespace {

using namespace std::chrono_literals;

/// Far longer than a message or a write takes, and than the time between two reports, so that one
/// more of those does not move an event into another step.
constexpr Duration kSliceTime = 400ms;

/// Twelve steps. A script's own settings come after these.
constexpr std::array kDefaultSettings{"train.slices=2",
                                      "train.batch_size=6",
                                      "train.epochs=3",
                                      "checkpoint.every_steps=4",
                                      "checkpoint.every_seconds=3600",
                                      "cluster.ps_copies=1",
                                      "cluster.timeout_seconds=3",
                                      "cluster.stuck_seconds=6",
                                      "cluster.wait_seconds=20",
                                      "cluster.max_restarts=3"};

}  // namespace

ReplicaName parse_replica(std::string_view word) {
  if (word == "master") return {.role = Role::master};
  const std::size_t digits = word.find_first_of("0123456789");
  const std::optional<Role> role = parse_role(word.substr(0, digits));
  if (!role || role == Role::master || digits == std::string_view::npos) {
    throw ScriptError(
        fmt::format("\"{}\" is no replica, as master, ps0, worker1 and evaluator0 are", word));
  }
  return {.role = *role, .index = parse_number<std::uint32_t>(word.substr(digits))};
}

ScriptSetup::ScriptSetup()
    : settings_(kDefaultSettings.begin(), kDefaultSettings.end()),
      scenario_{.toy = {.examples = 24, .has_even_lanes = true},
                .latency = 4ms,
                .task_times = {4ms, 20ms, 4ms},
                .slice_time = kSliceTime} {}

void ScriptSetup::set_job(Words words) {
  settings_.insert(settings_.end(), words.begin(), words.end());
}

void ScriptSetup::set_toy(Words words) {
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    const std::string key = word.substr(0, equals);
    const auto value = [&] { return parse_number<std::uint32_t>(word.substr(equals + 1)); };
    if (word == "tables") {
      has_tables_ = true;
    } else if (word == "evaluation") {
      has_evaluation_ = true;
    } else if (word == "uneven_lanes") {
      scenario_.toy.has_even_lanes = false;
    } else if (word == "faulty_worker") {
      scenario_.profile = FaultProfile::faulty_worker;
    } else if (key == "examples") {
      scenario_.toy.examples = value();
    } else if (key == "server_bytes") {
      scenario_.toy.row_bounds.tables = value();
    } else if (key == "piece_floats") {
      scenario_.toy.piece_floats = value();
    } else if (key == "deadly_example") {
      scenario_.toy.deadly_example = value();
    } else if (key == "infinite_example") {
      scenario_.toy.infinite_example = value();
    } else {
      throw ScriptError(
          "a toy takes tables, evaluation, faulty_worker, examples=N, piece_floats=N, "
          "uneven_lanes, server_bytes=N, deadly_example=N and infinite_example=N");
    }
  }
}

void ScriptSetup::add_host(Words words) {
  const std::string name = fmt::format("h{}", scenario_.hosts.size());
  if (words[0] != name) throw ScriptError("the next host is " + name);
  scenario_.hosts.emplace_back();
  for (const std::string& word : words.subspan(1)) {
    const ReplicaName replica = parse_replica(word);
    for (const std::vector<ReplicaName>& replicas : scenario_.hosts) {
      if (std::ranges::count(replicas, replica) > 0) throw ScriptError("there is one " + word);
    }
    scenario_.hosts.back().push_back(replica);
    if (replica.role == Role::worker) ++scenario_.replica_counts.workers;
    if (replica.role == Role::ps) ++scenario_.replica_counts.servers;
  }
}

Scenario ScriptSetup::scenario() const {
  if (scenario_.hosts.empty() ||
      std::ranges::count(scenario_.hosts[0], Role::master, &ReplicaName::role) == 0) {
    throw ScriptError("the master must be on a host h0");
  }
  Scenario scenario = scenario_;
  Toy& toy = scenario.toy;
  const Toy made = Toy::make(has_tables_);
  toy.layout = made.layout;
  toy.has_eval_data = has_evaluation_;
  toy.job = job_from_json(to_json(made.job), "the toy's job", settings_);
  if (toy.job.train.mode == Mode::async) toy.make_async();
  return scenario;
}

}  // namespace holdfast::sim
