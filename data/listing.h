#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/storage/files.h"
#include "data/checked_files.h"

namespace holdfast {

struct ListedFile {
  std::string path;
  std::uint64_t bytes = 0;
  /// Of its content or a part of that; 0 if it was not looked at.
  std::uint64_t digest = 0;
  /// For a holdout by place: the hash of the name that it had when the job began.
  std::uint64_t name_hash = 0;
  /// For a holdout by place: how many records precede each block but the first, if they were
  /// counted.
  std::vector<std::uint64_t> records_before;
  /// How many folders lie between it and its root, which is the folder that its pattern names.
  std::uint64_t depth = 0;
  /// Of the columns that folders such as day=3 give it; 0 if they give none.
  std::uint64_t partition_hash = 0;
};

inline constexpr std::uint64_t kQuicklyDigestedBytes = 64 << 20;

/// A source's files as they were when the job started: with the job, all that decides its lanes.
struct Listing {
  /// In the order of reading, or in that of the features if each has a file.
  std::vector<ListedFile> files;
  /// Files longer than this are cut into blocks. 0 if each file is one block.
  std::uint64_t block_bytes = 0;
  /// For a holdout of the last rows: the first record that is held out.
  std::uint64_t holdout_block = 0;
  std::uint64_t holdout_record = 0;
  /// If the files have no more than this in all, their digests are of every byte.
  std::uint64_t digested_bytes = kQuicklyDigestedBytes;
  /// Records are read by number, as data/lanes/indexed_dataset.h describes. Each feature has a
  /// file.
  bool is_indexed = false;

  std::uint64_t bytes() const;
  /// Of the contents, the partitions, the blocks and the holdout. It leaves out the paths, since
  /// data may move.
  std::uint64_t digest() const;
};

/// ASCII text, a line a file, in which a path leaves out what it shares with the one before.
std::string encode(const Listing& listing);
/// Throws InputError if `text` is damaged.
Listing decode_listing(std::string_view text);

/// Digests small data whole. Of more it reads a bounded part, from at most 1,024 files. Throws as
/// DataFile does, naming `key`.
void digest_files(const Files& files, const std::string& key, Listing& listing);
/// Of all of a file up to 1 MiB, and otherwise of as much from all over it.
std::uint64_t digest_of_parts(const DataFile& file);
/// The digest in the FileStamp of a file of an indexed listing: of every byte if `is_whole`, and
/// otherwise of 16 MiB from all over it.
std::uint64_t digest_in_blocks(const DataFile& file, bool is_whole);
/// What `digest_files` has found; nothing if the listing has not been through it.
KnownContents known_contents(const Listing& listing);

/// "a.csv has changed; b.csv and 2 more are new". Empty if no file can be named.
std::string describe_changes(const Listing& before, const Listing& now);

}  // namespace holdfast
