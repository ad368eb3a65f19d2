#include "data/checks/decimals.h"

#include <algorithm>
#include <mutex>

#include "data/formats/number_clues.h"
#include "data/parallel.h"

namespace holdfast {

void learn_decimals(const Files& files, const Listing& listing, Job& job) {
  constexpr std::size_t kFilesRead = 8;
  TableSpec& spec = job.data.table;
  // A followed job's first segment decides for all.
  if (job.data.follow && !spec.learnt_decimals.empty()) return;
  spec.learnt_decimals.clear();
  if (spec.literal || spec.decimal) return;
  Job whole = job;
  whole.data.holdout.reset();
  const RecordSource source(files, whole, Split::train, listing);
  const auto is_number = [](const Key& key) { return key.use == Key::Use::number; };
  const auto is_table = [](const auto& open) { return open->records->has_text_cells(); };
  if (std::ranges::none_of(source.keys(), is_number) ||
      std::ranges::none_of(source.files_of(0), is_table)) {
    return;
  }

  std::vector<NumberClues> columns(source.keys().size());
  std::mutex mutex;
  const std::size_t count =
      job.data.train.by_feature.empty() ? std::min(listing.files.size(), kFilesRead) : 1;
  for_each_index(count, readers_for(listing.files.front().path), [&](std::size_t turn) {
    for (const auto& open :
         source.files_of(turn == 0 ? 0 : turn * (source.blocks() - 1) / (count - 1))) {
      for (std::size_t i = 0; i < open->keys.size(); ++i) {
        NumberClues clues;
        if (is_number(open->keys[i])) open->records->add_clues(open->keys[i], clues);
        const std::scoped_lock lock(mutex);
        columns[open->first_key + i] = columns[open->first_key + i].with(clues);
      }
    }
  });
  spec.learnt_decimals = decimals_of(columns, spec);
}

}  // namespace holdfast
