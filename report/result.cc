#include "report/result.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "report/json.h"

namespace holdfast {
namespace {

constexpr std::array<std::string_view, 3> kEndings{"length", "early_stopping", "max_seconds"};

Json score_fields(const Scores& scores) {
  Json json = Json::object();
  for (const auto& [name, value] : scores) json[name] = value;
  return json;
}

Scores scores_in(const Json& json) {
  Scores scores;
  for (const auto& [name, value] : json.items()) scores.emplace_back(name, number_in(value));
  return scores;
}

EndedBy ending_in(const Json& json) {
  const Json& name = json.at("ended_by");
  const auto* found = std::ranges::find(kEndings, name.is_string() ? name.get<std::string>() : "");
  return found == kEndings.end() ? EndedBy::length : static_cast<EndedBy>(found - kEndings.begin());
}

/// Each count has a key of its own, and "counters" says which keys those are.
Json counter_names(const std::vector<Counter>& counters) {
  Json names = Json::object();
  for (const auto& [name, count] : counters) names[name.key] = Json::array({name.one, name.many});
  return names;
}

std::vector<Counter> counters_in(const Json& json, const std::string& prefix) {
  // Format 1 has the two detection counters, and does not list them.
  const Json names = json.value(
      "counters",
      counter_names({{{"boxes_without_area", "box without area", "boxes without area"}},
                     {{"images_without_boxes", "image without boxes", "images without boxes"}}}));
  std::vector<Counter> counters;
  for (const auto& [key, words] : names.items()) {
    if (json.contains(prefix + key))
      counters.push_back({{key, words.at(0), words.at(1)}, json.at(prefix + key)});
  }
  return counters;
}

bool has_counts(const std::vector<Counter>& counters) {
  return std::ranges::any_of(counters, [](const Counter& counter) { return counter.count > 0; });
}

}  // namespace

void add_counters(const std::vector<Counter>& counters, const std::string& prefix, Json& json) {
  for (const auto& [name, count] : counters) json[prefix + name.key] = count;
}

Json evaluated_fields(const std::optional<Evaluated>& evaluated) {
  if (!evaluated) return {};
  return {{"step", evaluated->step}, {"eval", score_fields(evaluated->eval)}};
}

std::optional<Evaluated> evaluated_in(const Json& json) {
  if (json.is_null()) return std::nullopt;
  return Evaluated{.step = json.at("step"), .eval = scores_in(json.at("eval"))};
}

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

std::vector<Counter> name_counters(const ModelDescription& model, const Counters& counts) {
  std::vector<Counter> counters;
  counters.reserve(model.counters.size());
  for (const CounterName& name : model.counters)
    counters.push_back({name, counts.at(counters.size())});
  return counters;
}

std::string to_string(const std::vector<Counter>& counters) {
  std::string text;
  for (const auto& [name, count] : counters) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", with_commas(count),
                        count == 1 ? name.one : name.many);
  }
  return text;
}

void Result::set_eval(const ModelDescription& model, const EvalResult& result,
                      std::span<const Score> scores) {
  eval = values_of(scores);
  eval_notes = notes_on(scores);
  eval_skipped = result.omitted.total();
  eval_counters = name_counters(model, result.omitted.counters);
}

std::string_view Result::status() const {
  if (exit_status == kFinished) return "finished";
  return is_stopped() ? "stopped" : "failed";
}

std::string Result::summary() const {
  if (has_failed()) return fmt::format("failed: {}", error);
  if (is_stopped()) {
    return fmt::format("stopped: {}; the same command resumes from step {}", error, steps);
  }
  std::string text =
      fmt::format("finished: {}, {}", counted(steps, "step"), counted(examples, "example"));
  if (skipped > 0) text += fmt::format(", {} skipped", counted(skipped, "record"));
  if (has_counts(counters)) text += ", " + to_string(counters);
  if (examples_per_second > 0) {
    text += fmt::format(", {} examples/s", with_commas(std::llround(examples_per_second)));
  }
  if (ended_by == EndedBy::early_stopping) text += "; stopped early (eval.patience)";
  if (ended_by == EndedBy::max_seconds) text += "; out of time (train.max_seconds)";
  if (export_step != 0 && export_step != steps)
    text += fmt::format("; exported step {}, the best", export_step);
  if (!eval.empty()) text += "; evaluation: " + to_string(eval);
  if (eval_skipped > 0) text += fmt::format(" ({} skipped)", counted(eval_skipped, "record"));
  if (has_counts(eval_counters)) text += fmt::format(" ({})", to_string(eval_counters));
  text += to_string(eval_notes);
  if (best && best->step != export_step) text += fmt::format("; best/ has step {}", best->step);
  return text;
}

std::string to_json(const Result& result) {
  Json json{{"status", result.status()},
            {"exit_status", result.exit_status},
            {"error", result.error.empty() ? Json() : Json(result.error)},
            {"resumable", result.resumable},
            {"ended_by", result.exit_status == kFinished
                             ? Json(kEndings.at(static_cast<std::size_t>(result.ended_by)))
                             : Json()},
            {"steps", result.steps},
            {"export_step", result.export_step > 0 ? Json(result.export_step) : Json()},
            {"epochs", result.epochs},
            {"examples", result.examples},
            {"skipped", result.skipped},
            {"examples_per_second", result.examples_per_second},
            {"eval", score_fields(result.eval)},
            {"eval_skipped", result.eval_skipped},
            {"best", evaluated_fields(result.best)},
            {"recoveries", result.recoveries}};
  add_score_notes(result.eval_notes, "eval_", json);
  if (!result.counters.empty()) json["counters"] = counter_names(result.counters);
  add_counters(result.counters, "", json);
  add_counters(result.eval_counters, "eval_", json);
  return dump(json);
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
                  .skipped = json.at("skipped"),
                  .counters = counters_in(json, ""),
                  .ended_by = ending_in(json),
                  .examples_per_second = json.at("examples_per_second"),
                  .eval = scores_in(json.at("eval")),
                  .eval_notes = score_notes_in(json, "eval_"),
                  .eval_skipped = json.at("eval_skipped"),
                  .eval_counters = counters_in(json, "eval_"),
                  .best = evaluated_in(json.at("best")),
                  .recoveries = json.at("recoveries")};
    // Format 1 exported the last step, and did not say so.
    const Json exported = json.value("export_step", Json());
    if (result.exit_status == kFinished) {
      result.export_step = exported.is_null() ? result.steps : exported.get<Step>();
    }
    return result;
  });
}

}  // namespace holdfast
