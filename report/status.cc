#include "report/status.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "report/bottleneck.h"
#include "report/json.h"

namespace holdfast {
namespace {

// In the order of their enums.
constexpr auto kJobStates =
    std::to_array<std::string_view>({"running", "finished", "stopped", "failed", "dead"});
constexpr auto kReplicaStates = std::to_array<std::string_view>(
    {"starting", "running", "spare", "slow", "silent", "leaving", "lost", "retired", "ended"});
static_assert(kJobStates.size() == static_cast<std::size_t>(JobState::dead) + 1);
static_assert(kReplicaStates.size() == static_cast<std::size_t>(ReplicaState::ended) + 1);

template <class State>
State state_in(const Json& json, std::span<const std::string_view> words) {
  const std::string word = json.get<std::string>();
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) throw InputError(fmt::format("there is no state {}", printable(word)));
  return static_cast<State>(found - words.begin());
}

JobState state_after(const Result& result) {
  if (result.is_stopped()) return JobState::stopped;
  return result.has_failed() ? JobState::failed : JobState::finished;
}

std::optional<Status> last_written(const Store& store) {
  try {
    return read_json(store, kStatusFile, status_in);
  } catch (const InputError&) {
    return std::nullopt;  // It is never synced, so a power cut may tear it.
  }
}

void end_replicas(Status& status) {
  status.url.clear();
  for (ReplicaStatus& replica : status.replicas) {
    replica.state = ReplicaState::ended;
    replica.pid = 0;  // The number may be another process's by now.
    replica.slices = 0;
  }
}

std::string line(std::string_view name, std::string_view value) {
  return fmt::format("{:<12}{}\n", name, printable(value));
}

std::string time_lines(const Status& status) {
  const std::optional<StepTime> time = mean_step_time(status.replicas);
  if (!time) return "";
  std::string parts;
  for (const StepPart part : kStepParts) {
    parts += fmt::format("{} {} {:.0f}%", parts.empty() ? ":" : ",", to_string(part),
                         time->percent(part));
  }
  const Bottleneck bottleneck = find_bottleneck(status.replicas).value();
  return line("step time", in_seconds(time->total()) + parts) +
         line("bottleneck", fmt::format("{}: {}", to_string(bottleneck.part), bottleneck.text));
}

std::string replica_table(std::span<const ReplicaStatus> replicas) {
  const auto row = [](const auto&... cells) {
    return fmt::format("{:<12}{:<10}{:<8}{:<7}{:<9}{:<9}{:<9}{:<9}{}\n", cells...);
  };
  const auto or_dash = [](auto number) { return number > 0 ? std::to_string(number) : "-"; };
  std::string text =
      row("REPLICA", "STATE", "SLICES", "INPUT", "COMPUTE", "WAITING", "NETWORK", "PID", "HOST");
  for (const ReplicaStatus& replica : replicas) {
    const auto share = [&](StepPart part) {
      return replica.step_time ? fmt::format("{:.0f}%", replica.step_time->percent(part)) : "-";
    };
    text += row(to_string(replica.name), to_string(replica.state), or_dash(replica.slices),
                share(StepPart::input), share(StepPart::compute), share(StepPart::waiting),
                share(StepPart::network), or_dash(replica.pid), printable(replica.host));
  }
  return text;
}

}  // namespace

std::string_view to_string(JobState state) {
  return kJobStates.at(static_cast<std::size_t>(state));
}

std::string_view to_string(ReplicaState state) {
  return kReplicaStates.at(static_cast<std::size_t>(state));
}

JobState job_state_in(const Json& json) { return state_in<JobState>(json, kJobStates); }

ReplicaState replica_state_in(const Json& json) {
  return state_in<ReplicaState>(json, kReplicaStates);
}

Json step_time_fields(const std::optional<StepTime>& time) {
  Json json;
  if (!time) return json;
  for (const StepPart part : kStepParts) json[std::string(to_string(part))] = (*time)[part];
  return json;
}

std::optional<StepTime> step_time_in(const Json& json) {
  if (json.is_null()) return std::nullopt;
  StepTime time;
  for (const StepPart part : kStepParts) time[part] = json.at(std::string(to_string(part)));
  return time;
}

Status status_in(const Json& json) {
  Status status{.activity = json.at("activity"),
                .step = json.at("step"),
                .epoch = json.at("epoch"),
                .fraction_done = json.at("fraction_done"),
                .learning_rate = json.value("learning_rate", 0.0),
                .examples_per_second = json.at("examples_per_second"),
                .checkpoint = json.at("checkpoint"),
                .copies = json.at("copies"),
                .recoveries = json.at("recoveries"),
                .evaluation = evaluated_in(json.value("evaluation", Json()))};
  if (const Json url = json.value("url", Json()); url.is_string())
    status.url = url.get<std::string>();
  if (const Json backlog = json.value("backlog", Json()); !backlog.is_null()) {
    status.backlog = {.segments = backlog.at("segments"),
                      .seconds = backlog.at("seconds"),
                      .last_saved = backlog.at("last_saved")};
  }
  if (!json.at("loss").is_null()) status.loss = json.at("loss").get<double>();
  for (const Json& replica : json.at("replicas")) {
    status.replicas.push_back({.name = replica_name_in(replica),
                               .host = replica.at("host"),
                               .pid = replica.at("pid"),
                               .state = replica_state_in(replica.at("state")),
                               .slices = replica.at("slices"),
                               .table_bytes = replica.value("table_bytes", std::uint64_t{0}),
                               .rows = replica.value("rows", std::uint64_t{0}),
                               .step_time = step_time_in(replica.value("step_time", Json()))});
  }
  return status;
}

Json status_fields(const Status& status) {
  Json replicas = Json::array();
  for (const ReplicaStatus& replica : status.replicas) {
    replicas.push_back({{"role", to_string(replica.name.role)},
                        {"index", replica.name.index},
                        {"host", replica.host},
                        {"pid", replica.pid},
                        {"state", to_string(replica.state)},
                        {"slices", replica.slices},
                        {"table_bytes", replica.table_bytes},
                        {"rows", replica.rows},
                        {"step_time", step_time_fields(replica.step_time)}});
  }
  Json bottleneck;
  if (const std::optional<Bottleneck> found = find_bottleneck(status.replicas)) {
    bottleneck = {{"part", to_string(found->part)}, {"text", found->text}};
  }
  Json json{{"state", to_string(status.state)},
            {"activity", status.activity},
            {"step", status.step},
            {"epoch", status.epoch},
            {"fraction_done", status.fraction_done},
            {"loss", status.loss ? Json(*status.loss) : Json()},
            {"learning_rate", status.learning_rate},
            {"examples_per_second", status.examples_per_second},
            {"evaluation", evaluated_fields(status.evaluation)},
            {"step_time", step_time_fields(mean_step_time(status.replicas))},
            {"bottleneck", bottleneck},
            {"checkpoint", status.checkpoint},
            {"copies", status.copies},
            {"recoveries", status.recoveries},
            {"url", status.url.empty() ? Json() : Json(status.url)},
            {"replicas", replicas}};
  if (const std::optional<Backlog>& backlog = status.backlog) {
    json["backlog"] = {{"segments", backlog->segments},
                       {"seconds", backlog->seconds},
                       {"last_saved", backlog->last_saved}};
  }
  return json;
}

std::string to_json(const Status& status) { return dump(status_fields(status)); }

std::string to_text(const Status& status) {
  std::string text = line(to_string(status.state), status.activity);
  const bool is_endless = status.backlog && status.fraction_done == 0;
  text += line("step", is_endless
                           ? std::to_string(status.step)
                           : fmt::format("{} ({:.0f}%)", status.step, 100 * status.fraction_done));
  if (const std::optional<Backlog>& backlog = status.backlog) {
    text += line("segments", fmt::format("{} trained{}{}", with_commas(status.epoch),
                                         backlog->last_saved.empty() ? "" : "; saved up to ",
                                         backlog->last_saved));
    text += line("behind", backlog->segments == 0
                               ? "no"
                               : fmt::format("{}, {}", counted(backlog->segments, "segment"),
                                             to_string(from_seconds(backlog->seconds))));
  }
  if (status.loss) {
    text += line("loss", fmt::format("{:.4g} at a learning rate of {:.3g}", *status.loss,
                                     status.learning_rate));
  }
  if (const std::optional<Evaluated>& last = status.evaluation) {
    text += line("evaluation", fmt::format("{} at step {}", to_string(last->eval), last->step));
  }
  text += line("examples/s", with_commas(std::llround(status.examples_per_second)));
  text += time_lines(status);
  text += line("checkpoint", fmt::format("step {}", status.checkpoint));
  text += line("recoveries", std::to_string(status.recoveries));
  for (const ReplicaStatus& replica : status.replicas) {
    if (replica.table_bytes == 0) continue;
    text += line(to_string(replica.name),
                 counted(replica.rows, "row") + " in " + in_bytes(replica.table_bytes));
  }
  if (!status.url.empty()) text += line("page", status.url);
  return status.replicas.empty() ? text : text + "\n" + replica_table(status.replicas);
}

Status ended_status(Status status, const Result& result) {
  const std::string summary = result.summary();
  status.state = state_after(result);
  status.activity = summary.substr(summary.find(' ') + 1);
  status.step = result.steps;
  status.epoch = result.epochs;
  status.examples_per_second = result.examples_per_second;
  status.recoveries = result.recoveries.size();
  if (result.exit_status == kFinished) status.fraction_done = 1;
  end_replicas(status);
  return status;
}

std::optional<Status> read_status(const Store& store, bool is_running) {
  const std::optional<Status> written = last_written(store);
  const std::optional<Result> result = read_result(store);
  if (!written && !result && !is_running && !store.size(kRecipeFile)) return std::nullopt;

  Status status = written.value_or(Status{.activity = "starting"});
  if (result) return ended_status(std::move(status), *result);
  if (!is_running) {
    status.state = JobState::dead;
    status.activity = "it was ended from outside; the same command resumes it";
    end_replicas(status);
  }
  return status;
}

}  // namespace holdfast
