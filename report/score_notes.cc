#include "report/score_notes.h"

#include <fmt/format.h>

#include <map>

#include "core/base/text.h"
#include "report/json.h"
#include "report/result.h"

namespace holdfast {

ScoreNotes notes_on(std::span<const Score> scores) {
  ScoreNotes notes;
  for (const Score& score : scores) {
    if (!score.positive.empty()) notes.positive.emplace_back(score.name, score.positive);
    if (!score.baseline) continue;
    notes.baseline.emplace_back(score.name, *score.baseline);
    if (!score.beats_baseline) notes.no_better.push_back(score.name);
  }
  return notes;
}

std::string to_string(const ScoreNotes& notes) {
  std::map<std::string, std::vector<std::string>> by_class;
  for (const auto& [score, name] : notes.positive) by_class[name].push_back(score);
  std::string text;
  for (const auto& [name, scores] : by_class) {
    text += fmt::format(R"(; {} of the class "{}")", fmt::join(scores, ", "), printable(name));
  }
  if (!notes.baseline.empty()) text += "; a constant answer: " + to_string(notes.baseline);
  if (!notes.no_better.empty()) {
    text += fmt::format("; the model did no better than a constant answer in {}",
                        fmt::join(notes.no_better, ", "));
  }
  return text;
}

void add_score_notes(const ScoreNotes& notes, const std::string& prefix, Json& json) {
  json[prefix + "baseline"] = Json::object();
  for (const auto& [score, value] : notes.baseline) json[prefix + "baseline"][score] = value;
  json[prefix + "no_better"] = notes.no_better;
  json[prefix + "positive"] = Json::object();
  for (const auto& [score, name] : notes.positive) json[prefix + "positive"][score] = name;
}

ScoreNotes score_notes_in(const Json& json, const std::string& prefix) {
  const Json baseline = json.value(prefix + "baseline", Json::object());
  const Json positive = json.value(prefix + "positive", Json::object());
  ScoreNotes notes{.no_better = json.value(prefix + "no_better", std::vector<std::string>())};
  for (const auto& [score, value] : baseline.items())
    notes.baseline.emplace_back(score, number_in(value));
  for (const auto& [score, name] : positive.items())
    notes.positive.emplace_back(score, name.get<std::string>());
  return notes;
}

}  // namespace holdfast
