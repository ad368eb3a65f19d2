#include "report/status.h"

#include <cmath>

#include "base/text.h"
#include "report/files.h"
#include "report/json.h"

namespace holdfast {
namespace {

Status status_in(const Json& json) {
  Status status{.activity = json.at("activity"),
                .step = json.at("step"),
                .epoch = json.at("epoch"),
                .fraction_done = json.at("fraction_done"),
                .examples_per_second = json.at("examples_per_second"),
                .checkpoint = json.at("checkpoint"),
                .copies = json.at("copies"),
                .recoveries = json.at("recoveries")};
  if (!json.at("loss").is_null()) status.loss = json.at("loss").get<double>();
  for (const Json& replica : json.at("replicas")) {
    status.replicas.push_back({.name = replica_name_in(replica),
                               .host = replica.at("host"),
                               .pid = replica.at("pid"),
                               .state = replica.at("state"),
                               .slices = replica.at("slices"),
                               .table_bytes = replica.value("table_bytes", std::uint64_t{0}),
                               .rows = replica.value("rows", std::uint64_t{0})});
  }
  return status;
}

std::optional<Status> last_written(const Store& store) {
  try {
    return read_json(store, kStatusFile, status_in);
  } catch (const InputError&) {
    return std::nullopt;  // It is never synced, so a power cut may tear it.
  }
}

}  // namespace

std::string to_json(const Status& status) {
  Json replicas = Json::array();
  for (const ReplicaStatus& replica : status.replicas) {
    replicas.push_back({{"role", to_string(replica.name.role)},
                        {"index", replica.name.index},
                        {"host", replica.host},
                        {"pid", replica.pid},
                        {"state", replica.state},
                        {"slices", replica.slices},
                        {"table_bytes", replica.table_bytes},
                        {"rows", replica.rows}});
  }
  return dump({{"state", status.state},
               {"activity", status.activity},
               {"step", status.step},
               {"epoch", status.epoch},
               {"fraction_done", status.fraction_done},
               {"loss", status.loss ? Json(*status.loss) : Json()},
               {"examples_per_second", status.examples_per_second},
               {"checkpoint", status.checkpoint},
               {"copies", status.copies},
               {"recoveries", status.recoveries},
               {"replicas", replicas}});
}

std::string to_text(const Status& status) {
  std::string text = fmt::format("{:<12}{}\n", status.state, printable(status.activity));
  text += fmt::format("{:<12}{} ({:.0f}%)\n", "step", status.step, 100 * status.fraction_done);
  if (status.loss) text += fmt::format("{:<12}{:.4g}\n", "loss", *status.loss);
  text += fmt::format("{:<12}{}\n{:<12}step {}\n{:<12}{}\n", "examples/s",
                      with_commas(std::llround(status.examples_per_second)), "checkpoint",
                      status.checkpoint, "recoveries", status.recoveries);
  for (const ReplicaStatus& replica : status.replicas) {
    if (replica.table_bytes == 0) continue;
    text += fmt::format("{:<12}{} in {}\n", to_string(replica.name), counted(replica.rows, "row"),
                        in_bytes(replica.table_bytes));
  }
  const auto row = [](const auto&... cells) {
    return fmt::format("{:<12}{:<10}{:<8}{:<9}{}\n", cells...);
  };
  const auto or_dash = [](auto number) { return number > 0 ? std::to_string(number) : "-"; };
  if (!status.replicas.empty()) text += "\n" + row("REPLICA", "STATE", "SLICES", "PID", "HOST");
  for (const ReplicaStatus& replica : status.replicas) {
    text += row(to_string(replica.name), printable(replica.state), or_dash(replica.slices),
                or_dash(replica.pid), printable(replica.host));
  }
  return text;
}

std::optional<Status> read_status(const Store& store, bool is_running) {
  const std::optional<Status> written = last_written(store);
  const std::optional<Result> result = read_result(store);
  if (!written && !result && !is_running && !store.size(kRecipeFile)) return std::nullopt;

  Status status = written.value_or(Status{.activity = "starting"});
  if (result) {
    const std::string summary = result->summary();
    status.state = result->status();
    status.activity = summary.substr(summary.find(' ') + 1);
    status.step = result->steps;
    status.epoch = result->epochs;
    status.examples_per_second = result->examples_per_second;
    status.recoveries = result->recoveries.size();
    if (result->exit_status == kFinished) status.fraction_done = 1;
  } else if (!is_running) {
    status.state = "dead";
    status.activity = "it was ended from outside; the same command resumes it";
  }
  if (status.state != "running") {
    for (ReplicaStatus& replica : status.replicas) {
      replica.state = "ended";
      replica.pid = 0;  // The number may be another process's by now.
      replica.slices = 0;
    }
  }
  return status;
}

}  // namespace holdfast
