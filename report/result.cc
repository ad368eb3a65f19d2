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
  const Json name = json.value("ended_by", Json());
  const auto* found = std::ranges::find(kEndings, name.is_string() ? name.get<std::string>() : "");
  return found == kEndings.end() ? EndedBy::length : static_cast<EndedBy>(found - kEndings.begin());
}

std::optional<BoxCounts> box_counts_in(const Json& json, const std::string& prefix) {
  if (!json.contains(prefix + "boxes_without_area")) return std::nullopt;
  return BoxCounts{.boxes_without_area = json.at(prefix + "boxes_without_area"),
                   .images_without_boxes = json.at(prefix + "images_without_boxes")};
}

}  // namespace

void add_box_counts(const std::optional<BoxCounts>& counts, const std::string& prefix, Json& json) {
  if (!counts) return;
  json[prefix + "boxes_without_area"] = counts->boxes_without_area;
  json[prefix + "images_without_boxes"] = counts->images_without_boxes;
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

std::string to_string(const BoxCounts& counts) {
  return fmt::format("{} {} without area, {} without boxes", with_commas(counts.boxes_without_area),
                     counts.boxes_without_area == 1 ? "box" : "boxes",
                     counted(counts.images_without_boxes, "image"));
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
  if (skipped > 0) text += fmt::format(", {} skipped", counted(skipped, "record"));
  if (boxes && *boxes != BoxCounts()) text += ", " + to_string(*boxes);
  if (examples_per_second > 0) {
    text += fmt::format(", {} examples/s", with_commas(std::llround(examples_per_second)));
  }
  if (ended_by == EndedBy::early_stopping) text += "; stopped early (eval.patience)";
  if (ended_by == EndedBy::max_seconds) text += "; out of time (train.max_seconds)";
  if (export_step != 0 && export_step != steps)
    text += fmt::format("; exported step {}, the best", export_step);
  if (!eval.empty()) text += "; evaluation: " + to_string(eval);
  if (eval_skipped > 0) text += fmt::format(" ({} skipped)", counted(eval_skipped, "record"));
  if (eval_boxes && *eval_boxes != BoxCounts())
    text += fmt::format(" ({})", to_string(*eval_boxes));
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
  add_box_counts(result.boxes, "", json);
  add_box_counts(result.eval_boxes, "eval_", json);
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
                  .boxes = box_counts_in(json, ""),
                  .ended_by = ending_in(json),
                  .examples_per_second = json.at("examples_per_second"),
                  .eval = scores_in(json.at("eval")),
                  .eval_notes = score_notes_in(json, "eval_"),
                  .eval_skipped = json.value("eval_skipped", std::uint64_t{0}),
                  .eval_boxes = box_counts_in(json, "eval_"),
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
