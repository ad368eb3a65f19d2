#include "data/holdout.h"

#include <cmath>

#include "data/blocks.h"
#include "data/lanes/lane_plan.h"
#include "data/parallel.h"
#include "data/record_source.h"

namespace holdfast {
namespace {

double count_records(const RecordSource& source, std::uint64_t block) {
  const std::shared_ptr<const OpenFile> open = source.files_of(block).front();
  const Block part = source.part_of(block);
  if (open->records->row_groups() > 0) {
    const auto first = open->records->records_before(part);
    const auto end = open->records->records_before({.index = part.index + 1, .count = part.count});
    if (first && end) return static_cast<double>(*end - *first);
  }
  const std::unique_ptr<RecordReader> reader = source.read(block);
  Record record;
  std::uint64_t count = 0;
  while (reader->next(record) != RecordReader::Found::end) ++count;
  return static_cast<double>(count);
}

}  // namespace

void place_holdout(const Files& files, Job job, Listing& listing) {
  const double kept = 1 - job.data.holdout->fraction;
  job.data.holdout.reset();
  const RecordSource source(files, job, Split::train, listing);
  const bool is_small =
      LanePlan(source, 1, {}, {}).has_one_block_set() && source.bytes() <= LaneSizes{}.buffer_bytes;
  // Row groups differ in size, and Parquet says what each holds.
  const bool is_counted =
      is_small || (has_large_blocks(listing) && source.files_of(0).front()->records->count());

  std::vector<double> sizes(source.blocks());
  for_each_index(sizes.size(), readers_for(listing.files.front().path), [&](std::size_t block) {
    sizes[block] =
        is_counted ? count_records(source, block) : static_cast<double>(source.bytes_of(block));
  });
  double left = 0;
  for (const double size : sizes) left += size;
  left = std::round(left * kept);
  std::size_t block = 0;
  while (block + 1 < sizes.size() && left >= sizes[block]) left -= sizes[block++];

  if (!is_counted) left *= count_records(source, block) / sizes[block];
  listing.holdout_block = block;
  listing.holdout_record = static_cast<std::uint64_t>(left);
}

void number_records(const Files& files, Job job, Listing& listing) {
  // Other line ends or quotes may double the size of data that fits one buffer.
  constexpr std::uint64_t kCountedBytes = 2 * LaneSizes{}.buffer_bytes;
  // A file for each feature is cut only if it says how many records it has.
  if (!job.data.train.by_feature.empty()) return;
  job.data.holdout.reset();
  const RecordSource source(files, job, Split::train, listing);

  std::size_t counted_files = 0;
  for (std::uint64_t bytes = 0; counted_files < listing.files.size(); ++counted_files) {
    bytes += listing.files[counted_files].bytes;
    if (bytes > kCountedBytes) break;
  }
  std::vector<std::uint64_t> blocks;
  for (std::uint64_t block = 0; block < source.blocks() && source.unit_of(block) < counted_files;
       ++block) {
    const Block part = source.part_of(block);
    if (part.index + 1 < part.count) blocks.push_back(block);
  }
  std::vector<double> counts(blocks.size());
  for_each_index(blocks.size(), readers_for(listing.files.front().path),
                 [&](std::size_t i) { counts[i] = count_records(source, blocks[i]); });
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    std::vector<std::uint64_t>& before = listing.files[source.unit_of(blocks[i])].records_before;
    before.push_back((before.empty() ? 0 : before.back()) + static_cast<std::uint64_t>(counts[i]));
  }
}

}  // namespace holdfast
