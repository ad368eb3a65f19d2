#include "report/result.h"

#include <cmath>

#include "base/text.h"
#include "report/files.h"
#include "report/json.h"

namespace holdfast {

void to_json(Json& json, const Recovery& recovery) {
  json = {{"role", to_string(recovery.name.role)},
          {"index", recovery.name.index},
          {"host", recovery.host},
          {"cause", recovery.cause},
          {"step", recovery.step},
          {"paused_seconds", recovery.paused_seconds},
          {"steps_replayed", recovery.steps_replayed}};
}

void from_json(const Json& json, Recovery& recovery) {
  recovery = {.name = replica_name_in(json),
              .host = json.at("host"),
              .cause = json.at("cause"),
              .step = json.at("step"),
              .paused_seconds = json.at("paused_seconds"),
              .steps_replayed = json.at("steps_replayed")};
}

std::string to_string(const Scores& scores) {
  std::string text;
  for (const auto& [name, value] : scores) {
    text += fmt::format("{}{} {:.4g}", text.empty() ? "" : ", ", name, value);
  }
  return text;
}

std::string_view Result::status() const {
  if (exit_status == kFinished) return "finished";
  return exit_status == kStopped || exit_status == kInterrupted ? "stopped" : "failed";
}

std::string Result::summary() const {
  if (status() == "failed") return fmt::format("failed: {}", error);
  if (status() == "stopped") {
    return fmt::format("stopped: {}; the same command resumes from step {}", error, steps);
  }
  std::string text =
      fmt::format("finished: {}, {}", counted(steps, "step"), counted(examples, "example"));
  if (examples_per_second > 0) {
    text += fmt::format(", {} examples/s", with_commas(std::llround(examples_per_second)));
  }
  return eval.empty() ? text : fmt::format("{}; evaluation: {}", text, to_string(eval));
}

std::string to_json(const Result& result) {
  Json eval = Json::object();
  for (const auto& [name, value] : result.eval) eval[name] = value;
  return dump({{"status", result.status()},
               {"exit_status", result.exit_status},
               {"error", result.error.empty() ? Json() : Json(result.error)},
               {"resumable", result.resumable},
               {"steps", result.steps},
               {"epochs", result.epochs},
               {"examples", result.examples},
               // No reader skips records, and the only evaluation is the last.
               {"skipped", 0},
               {"examples_per_second", result.examples_per_second},
               {"eval", eval},
               {"best", nullptr},
               {"recoveries", result.recoveries}});
}

void write_result(Store& store, const Result& result) {
  const std::string text = to_json(result);
  try {
    store.write_text(kResultFile, text, Durability::synced);
  } catch (const Error&) {
    // On a full disk, this makes just enough room to say so.
    store.remove(kStatusFile);
    store.write_text(kResultFile, text, Durability::synced);
  }
}

std::optional<Result> read_result(const Store& store) {
  return read_json(store, kResultFile, [](const Json& json) {
    Result result{.exit_status = json.at("exit_status"),
                  .error = json.at("error").is_null() ? "" : json.at("error"),
                  .resumable = json.at("resumable"),
                  .steps = json.at("steps"),
                  .epochs = json.at("epochs"),
                  .examples = json.at("examples"),
                  .examples_per_second = json.at("examples_per_second"),
                  .recoveries = json.at("recoveries")};
    for (const auto& [name, value] : json.at("eval").items()) {
      result.eval.emplace_back(name, value.is_null() ? std::nan("") : value.get<double>());
    }
    return result;
  });
}

}  // namespace holdfast
