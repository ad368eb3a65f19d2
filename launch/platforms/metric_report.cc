#include "launch/platforms/metric_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "core/job/json_text.h"
#include "core/storage/local_store.h"
#include "launch/platforms/platform.h"
#include "launch/supervisor/host.h"
#include "report/event.h"

namespace holdfast {
namespace {

constexpr std::string_view kGoogleMetricFile = "/tmp/hypertune/output.metrics";

/// Nine significant digits, and no exponent: "[0-9.]+" would read 3e-05 as 3.
std::string in_decimals(double value) {
  const int whole_digits =
      std::isnormal(value) ? static_cast<int>(std::floor(std::log10(std::abs(value)))) + 1 : 1;
  return fmt::format("{:.{}f}", value, std::max(9 - whole_digits, 1));
}

Scores named_scores(const Result& result) {
  Scores scores;
  for (const auto& [name, value] : result.eval) scores.emplace_back("eval_" + name, value);
  for (const auto& [name, value] : result.best.value_or(Evaluated{}).eval) {
    scores.emplace_back("best_" + name, value);
  }
  return scores;
}

/// Writes the file as Google's package cloudml-hypertune does, with numbers as text.
void write_google_file(const std::filesystem::path& file, const std::string& trial, Step step,
                       const Scores& scores) {
  std::string lines;
  for (const auto& [name, value] : scores) {
    if (!std::isfinite(value)) continue;
    lines += fmt::format(
        R"({{"checkpoint_path": "", "global_step": "{}", "timestamp": {:.3f}, "trial": {}, {}: "{}"}})"
        "\n",
        step, unix_time(), json_string(trial), json_string(name), in_decimals(value));
  }
  LocalStore(std::filesystem::absolute(file).parent_path())
      .write_text(file.filename().string(), lines, Durability::synced);
}

}  // namespace

void report_metrics(const Result& result, Console& console) {
  const Scores scores = named_scores(result);
  for (const auto& [name, value] : scores) console.say(name + "=" + in_decimals(value));
  const std::optional<std::string> trial = google_trial();
  const std::optional<std::string> file = environment("CLOUD_ML_HP_METRIC_FILE");
  if (scores.empty() || (!trial && !file)) return;
  write_google_file(file.value_or(std::string(kGoogleMetricFile)), trial.value_or("0"),
                    result.steps, scores);
}

}  // namespace holdfast
