#include <charconv>

#include "core/storage/file_names.h"
#include "report/history.h"
#include "report/json.h"

namespace holdfast {
namespace {

/// Six digits are more than a chart can show, and a third of the bytes.
double rounded(double number) {
  const std::string text = fmt::format("{:.6g}", number);
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

Json name_fields(ReplicaName name) {
  return {{"role", to_string(name.role)}, {"index", name.index}};
}

template <class Entries, class Fields>
Json list_of(const Entries& entries, const Fields& fields) {
  Json list = Json::array();
  for (const auto& entry : entries) list.push_back(fields(entry));
  return list;
}

Json point_fields(CurvePoint point) {
  if (point.step_time) {
    for (double& seconds : point.step_time->seconds) seconds = rounded(seconds);
  }
  return {{"step", point.step},
          {"time", point.time},
          {"loss", rounded(point.loss)},
          {"learning_rate", rounded(point.learning_rate)},
          {"examples_per_second", rounded(point.examples_per_second)},
          {"step_time", step_time_fields(point.step_time)}};
}

Json lifeline_fields(const std::pair<const ReplicaName, std::vector<Stint>>& lifeline) {
  Json json = name_fields(lifeline.first);
  json["stints"] = list_of(lifeline.second, [](const Stint& stint) {
    return Json{{"from", stint.from},
                {"to", stint.to},
                {"state", to_string(stint.state)},
                {"pid", stint.pid}};
  });
  return json;
}

Json incident_fields(const Incident& incident) {
  return {{"time", incident.time},
          {"text", incident.text},
          {"replica", incident.replica ? name_fields(*incident.replica) : Json()},
          {"step", incident.step},
          {"paused_seconds", incident.paused_seconds}};
}

Json figure_fields(const Figure& figure) {
  return {{"name", figure.name},
          {"caption", figure.caption},
          {"step", figure.step},
          {"png", figure.base64}};
}

History history_in(const Json& json) {
  History history{.title = json.at("title"),
                  .status = status_in(json.at("status")),
                  .timeline = json.at("timeline")};
  history.status.state = job_state_in(json.at("status").at("state"));
  for (const Json& run : json.at("runs")) {
    history.runs.push_back({.from = run.at("from"), .to = run.at("to")});
  }
  for (const Json& point : json.at("points")) {
    history.add(CurvePoint{.step = point.at("step"),
                           .time = point.at("time"),
                           .loss = number_in(point.at("loss")),
                           .learning_rate = number_in(point.at("learning_rate")),
                           .examples_per_second = number_in(point.at("examples_per_second")),
                           .step_time = step_time_in(point.at("step_time"))});
  }
  for (const Json& evaluation : json.at("evaluations")) {
    if (const auto found = evaluated_in(evaluation)) history.add(*found, {});
  }
  for (const Json& checkpoint : json.at("checkpoints")) {
    history.add(CheckpointMark{.step = checkpoint.at("step"), .time = checkpoint.at("time")});
  }
  for (const Json& lifeline : json.at("lifelines")) {
    for (const Json& stint : lifeline.at("stints")) {
      history.stints[replica_name_in(lifeline)].push_back(
          {.from = stint.at("from"),
           .to = stint.at("to"),
           .state = replica_state_in(stint.at("state")),
           .pid = stint.at("pid")});
    }
  }
  for (const Json& incident : json.at("incidents")) {
    const Json& replica = incident.at("replica");
    history.incidents.push_back(
        {.time = incident.at("time"),
         .text = incident.at("text"),
         .replica = replica.is_null() ? std::nullopt : std::optional(replica_name_in(replica)),
         .step = incident.at("step"),
         .paused_seconds = incident.at("paused_seconds")});
  }
  for (const Json& figure : json.at("figures")) {
    history.figures.push_back({.name = figure.at("name"),
                               .caption = figure.at("caption"),
                               .step = figure.at("step"),
                               .base64 = figure.at("png")});
  }
  return history;
}

}  // namespace

std::string to_json(const History& history) {
  const auto run_fields = [](RunSpan run) { return Json{{"from", run.from}, {"to", run.to}}; };
  const auto checkpoint_fields = [](CheckpointMark at) {
    return Json{{"step", at.step}, {"time", at.time}};
  };
  Json json = Json::object();
  json["title"] = history.title;
  json["status"] = status_fields(history.status);
  json["runs"] = list_of(history.runs, run_fields);
  json["timeline"] = history.timeline;
  json["points"] = list_of(history.points, point_fields);
  json["evaluations"] = list_of(history.evaluations, evaluated_fields);
  json["checkpoints"] = list_of(history.checkpoints, checkpoint_fields);
  json["lifelines"] = list_of(history.stints, lifeline_fields);
  json["incidents"] = list_of(history.incidents, incident_fields);
  json["figures"] = list_of(history.figures, figure_fields);
  return dump(json, -1);
}

std::optional<History> read_history(const Store& store) {
  try {
    return read_json(store, kHistoryFile, history_in);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace holdfast
