#include "data/checks/columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "core/base/text.h"
#include "core/job/value.h"
#include "data/parallel.h"

namespace holdfast {
namespace {

constexpr std::size_t kHeadersToRead = 1024;
/// A file without a header shows its keys in up to a megabyte of records.
constexpr std::size_t kHeaderlessToRead = 32;
/// Finding the nearest name takes a look at every column.
constexpr std::size_t kLackingKeysToName = 10;
constexpr std::size_t kNoFile = -1;

/// What the files have shown of one key. The numbers are those of the first such file.
struct KeySighting {
  bool is_found = false;
  std::size_t lacking_file = kNoFile;
  std::size_t refused_file = kNoFile;
};

std::vector<KeySighting> sight_keys(const RecordSource& source, const Job& job) {
  const std::vector<ListedFile>& files = source.listing().files;
  const bool is_cheap = source.is_by_feature() || source.open(0)->records->has_schema();
  const std::size_t count = std::min(files.size(), is_cheap ? kHeadersToRead : kHeaderlessToRead);
  std::vector<KeySighting> sightings(source.keys().size());
  std::mutex mutex;
  for_each_index(count, readers_for(files.front().path), [&](std::size_t turn) {
    const std::size_t file = turn == 0 ? 0 : turn * (files.size() - 1) / (count - 1);
    const std::shared_ptr<const OpenFile> open = source.open(file);
    const std::vector<std::string> listed = open->records->keys();
    const std::set<std::string> names(listed.begin(), listed.end());
    // A part without records says nothing either way.
    if (names.empty() && files.size() > 1 && open->records->has_schema()) return;
    for (std::size_t i = 0; i < open->keys.size(); ++i) {
      const Key& key = open->keys[i];
      const bool has_key = key.is_optional || names.contains(key.name) || open->records->has(key);
      const std::scoped_lock lock(mutex);
      KeySighting& sighting = sightings[open->first_key + i];
      sighting.is_found = sighting.is_found || has_key;
      if (has_key) continue;
      sighting.lacking_file = std::min(sighting.lacking_file, file);
      if (must_have(*open, key, job.data)) {
        sighting.refused_file = std::min(sighting.refused_file, file);
      }
    }
  });
  return sightings;
}

}  // namespace

void check_columns(const RecordSource& source, const Job& job, Verdicts& verdicts) {
  const std::vector<KeySighting> sightings = sight_keys(source, job);
  std::size_t problems = 0;
  std::size_t warnings = 0;
  for (std::size_t index = 0; index < sightings.size(); ++index) {
    const auto [is_found, lacking_file, refused_file] = sightings[index];
    const Key& key = source.keys()[index];
    if (lacking_file == kNoFile) {
      if (is_found || !source.is_by_feature() || !job.data.holdout) continue;
      verdicts.problems.push_back(
          fmt::format("data.holdout.key is {}, which no feature's file has", in_quotes(key.name)));
      continue;
    }
    const bool is_refused = refused_file != kNoFile;
    const bool is_problem = is_refused || (!is_found && key.use != Key::Use::text);
    if (++(is_problem ? problems : warnings) > kLackingKeysToName) continue;
    const std::shared_ptr<const OpenFile> open =
        source.open(is_refused ? refused_file : lacking_file);
    const std::string& name = open->keys[index - open->first_key].name;
    (is_problem ? verdicts.problems : verdicts.warnings)
        .push_back(is_refused && is_found ? part_lacks_key(*open, name) : lacks_key(*open, name));
  }
  const auto count_rest = [](std::size_t all, std::vector<std::string>& lines) {
    if (all <= kLackingKeysToName) return;
    lines.push_back("the data also lacks " + counted(all - kLackingKeysToName, "other column"));
  };
  count_rest(problems, verdicts.problems);
  count_rest(warnings, verdicts.warnings);
}

}  // namespace holdfast
