#include "data/blocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "data/lanes/lane_plan.h"
#include "data/parallel.h"
#include "data/record_source.h"

namespace holdfast {
namespace {

struct FileCut {
  std::string why_uncut;
  std::uint64_t bytes = 0;
  std::uint64_t row_groups = 0;
  std::uint64_t records = 0;
};

FileCut cut_of(const OpenFile& open, bool has_one_feature) {
  const RecordFile& records = *open.records;
  std::string why = records.count() == 1 ? "it is one record" : records.why_unsplittable();
  if (has_one_feature && records.row_groups() > 0) why = "its row groups are not the other files'";
  if (!why.empty()) {
    return {fmt::format("{} can only be read from its start, because {}", open.file.label(), why)};
  }
  return {.bytes = open.file.size(),
          .row_groups = records.row_groups(),
          .records = records.count().value_or(0)};
}

/// A block is a row group. If those are few and too large for one shuffle buffer, it is a part of
/// one, so that each buffer still has rows from all over sorted data.
std::uint64_t block_of_groups(const FileCut& file, const Job& job, const Listing& listing) {
  constexpr double kFewestBlocks = 16;
  constexpr double kBytesOfValue = 4;
  const double files = static_cast<double>(listing.bytes()) / static_cast<double>(file.bytes);
  double keys = 0;
  for (const FeatureSpec& feature : job.features)
    keys += static_cast<double>(keys_of(feature).size());
  const double decoded = std::max(static_cast<double>(file.records) * files * keys * kBytesOfValue,
                                  static_cast<double>(listing.bytes()));
  const bool needs_parts = !job.data.train.empty() && decoded > LaneSizes{}.buffer_bytes;
  const double groups = files * static_cast<double>(file.row_groups);
  const auto parts =
      needs_parts ? static_cast<std::uint64_t>(std::ceil(kFewestBlocks / groups)) : 1;
  const std::uint64_t bytes = ((file.bytes - 1) / (file.row_groups * parts)) + 1;
  // Small groups are joined, unless a few bytes hold a great many rows.
  const auto least =
      static_cast<std::uint64_t>(static_cast<double>(listing.bytes()) / kFewestBlocks);
  return std::max(bytes, needs_parts ? std::min(least, kBlockBytes) : kBlockBytes);
}

}  // namespace

BlockChoice choose_blocks(const Files& files, const Job& job, Split split, const Listing& listing) {
  constexpr std::size_t kFiles = 16;
  std::vector<const ListedFile*> large;
  for (const ListedFile& file : listing.files) {
    if (file.bytes > kBlockBytes || listing.files.size() <= kFiles) large.push_back(&file);
  }
  std::vector<FileCut> cuts(std::min(large.size(), kFiles));
  for_each_index(cuts.size(), readers_for(listing.files.front().path), [&](std::size_t i) {
    const ListedFile* file = large[i * large.size() / cuts.size()];
    const auto index = static_cast<std::size_t>(file - listing.files.data());
    cuts[i] = cut_of(OpenFile(files, key_of_file(job, split, index), file->path, job.data),
                     !source_of(job.data, split).by_feature.empty());
  });
  FileCut largest;
  for (const FileCut& cut : cuts) {
    if (!cut.why_uncut.empty()) return {.why_uncut = cut.why_uncut};
    if (cut.row_groups > 0 && cut.bytes > largest.bytes) largest = cut;
  }
  return {.bytes = largest.row_groups > 0 ? block_of_groups(largest, job, listing) : kBlockBytes};
}

}  // namespace holdfast
