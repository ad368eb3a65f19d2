#include <fmt/format.h>

#include <algorithm>

#include "cli/inspect/inspect.h"
#include "cli/inspect/job_text.h"
#include "cli/inspect/sample.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "data/formats/table_layout.h"
#include "data/patterns.h"

namespace holdfast {
namespace {

using Use = ColumnPlan::Use;

/// This much is read for the target alone, since the job must name even its rarest class.
constexpr std::uint64_t kTargetBytes = std::uint64_t{2} << 30;

std::vector<ListedFile> files_of(const Files& files, const std::string& key, const Source& source,
                                 const DataSpec& data, Console& console) {
  Matches matches = find_files(files, key, source, data);
  if (!matches.problems.empty()) throw InputError(matches.problems.front());
  for (const std::string& warning : matches.warnings) console.complain("warning: " + warning);
  return std::move(matches.files);
}

void require_sound(const SampleTally& tally, const DataSpec& data) {
  if (tally.damaged <= data.max_bad_records) return;
  throw InputError(
      fmt::format("{}. Mend the {}, or let the job skip such records with --set "
                  "data.max_bad_records={}",
                  tally.damage.front(), counted(tally.damaged, "damaged record"), tally.damaged));
}

bool has_column(std::span<const KeyProfile> profiles, const std::string& name) {
  return std::ranges::any_of(profiles, [&](const KeyProfile& profile) {
    return loose_name(profile.key.name) == loose_name(name);
  });
}

void add_missing(const std::vector<std::string>& words, DataSpec& data) {
  std::vector<std::string>& missing = data.table.missing;
  for (const std::string& word : words) {
    if (std::ranges::count(missing, word) == 0) missing.push_back(word);
  }
}

/// Reads the columns as the job will, and leaves out those that give the answer away.
void try_plan(const FileSample& sample, const KeyProfile& target, JobPlan& plan) {
  std::vector<Key> keys{target.key};
  std::vector<std::pair<ColumnPlan*, CopyFinder>> suspects;
  for (ColumnPlan& column : plan.columns) {
    if (!column.is_input() || !column.profile->is_scalar()) continue;
    keys.push_back(column.profile->key);
    suspects.emplace_back(&column, CopyFinder());
  }
  for (const ColumnPlan& column : plan.columns) {
    if (column.is_number()) keys.push_back({.name = column.name});
  }
  if (plan.target.classes.empty()) keys.push_back({.name = plan.target.column});
  const SampleTally tally = sample.read(plan.data, keys, [&](const Record& record) {
    for (std::size_t i = 0; i < suspects.size(); ++i) {
      suspects[i].second.add(record.fields[i + 1], record.fields.front());
    }
  });
  require_sound(tally, plan.data);

  std::erase_if(suspects, [](const auto& suspect) { return !suspect.second.is_copy(); });
  // With nothing else to go by, the user means the one to be learnt from the other.
  if (std::ssize(suspects) == std::ranges::count_if(plan.columns, &ColumnPlan::is_input)) return;
  for (const auto& [column, finder] : suspects) {
    *column = {.profile = column->profile,
               .name = column->name,
               .reason = "matches the target value for value, and would give the answer away"};
  }
}

void require_input(const JobPlan& plan) {
  if (std::ranges::any_of(plan.columns, &ColumnPlan::is_input)) return;
  constexpr std::size_t kShown = 3;
  std::vector<std::string> reasons;
  for (const ColumnPlan& column : plan.columns) {
    if (reasons.size() == kShown) break;
    reasons.push_back(
        fmt::format("{} {}", quoted_excerpt(column.profile->key.name), column.reason));
  }
  if (reasons.empty()) reasons.emplace_back("it is the only one");
  throw InputError(fmt::format("there is no column to learn {} from: {}",
                               quoted_excerpt(plan.target.column), fmt::join(reasons, "; ")));
}

std::uint64_t estimate_rows(std::span<const ListedFile> found, const SampleTally& tally) {
  if (tally.is_whole) return tally.records;
  std::uint64_t bytes = 0;
  for (const ListedFile& file : found) bytes += file.bytes;
  return tally.records * std::max<std::uint64_t>(bytes / FileSample::kUsualBytes, 1);
}

}  // namespace

std::string propose_job(const Files& files, const DataSpec& data, const std::string& target,
                        std::optional<TaskKind> task, Console& console) {
  if (data.window) {
    throw InputError("--target proposes no forecaster, so it does not take data.window");
  }
  const std::vector<ListedFile> found = files_of(files, "inspect", data.train, data, console);
  const FileSample sample(files, found);
  FileSample::Header header = sample.read_header(data);
  if (!data.table.header && !has_column(header.profiles, target)) {
    // A header of mostly numbers is taken for a row, unless it has the target's name.
    DataSpec headed = data;
    headed.table.header = true;
    if (has_column(sample.read_header(headed).profiles, target)) {
      return propose_job(files, headed, target, task, console);
    }
  }
  std::vector<KeyProfile>& profiles = header.profiles;
  const std::size_t target_index = find_target(profiles, target);
  const KeyProfile blank = profiles[target_index];
  const SampleTally tally = sample.profile(data, profiles);
  require_sound(tally, data);

  KeyProfile answers = profiles[target_index];
  if (!tally.is_whole && answers.distinct.size() < KeyProfile::kMostDistinct) {
    answers = blank;
    FileSample(files, found, kTargetBytes).profile(data, {&answers, 1});
  }
  if (!data.eval.empty()) {
    FileSample(files, files_of(files, "data.eval", data.eval, data, console), kTargetBytes)
        .profile(data, {&answers, 1});
  }

  JobPlan plan{.data = data,
               .rows = estimate_rows(found, tally),
               .is_from_sample = !tally.is_whole,
               .target = plan_target(answers, task)};
  if (answers.is_of_table) add_missing(plan.target.missing, plan.data);
  for (std::size_t i = 0; i < profiles.size(); ++i) {
    if (i == target_index) continue;
    plan.columns.push_back(plan_column(profiles[i], i == 0, plan.target));
    add_missing(plan.columns.back().missing, plan.data);
  }
  require_input(plan);
  try_plan(sample, answers, plan);

  std::string text = job_text(plan);
  for (const std::string& warning : header.warnings) console.complain("warning: " + warning);
  for (const ColumnPlan& column : plan.columns) {
    if (column.is_input()) continue;
    console.complain(fmt::format("column {} is left out: it {}",
                                 quoted_excerpt(column.profile->key.name), column.reason));
  }
  return text;
}

}  // namespace holdfast
