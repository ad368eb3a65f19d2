#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/files.h"

namespace holdfast {

struct ListedFile {
  std::string path;
  std::uint64_t bytes = 0;
  /// Of a part of its content; 0 if it was not looked at.
  std::uint64_t digest = 0;
};

/// A source's files as they were when the job started: with the job, all that decides its lanes.
struct Listing {
  /// In the order of reading, or in that of the features if each has a file.
  std::vector<ListedFile> files;
  /// Files longer than this are cut into blocks. 0 if each file is one block.
  std::uint64_t block_bytes = 0;
  /// For a holdout of the last rows: the first record that is held out.
  std::uint64_t holdout_block = 0;
  std::uint64_t holdout_record = 0;

  std::uint64_t bytes() const;
  /// Of everything but the paths, since data may move.
  std::uint64_t digest() const;
};

/// ASCII text, a line a file, in which a path leaves out what it shares with the one before.
std::string encode(const Listing& listing);
/// Throws InputError.
Listing decode_listing(std::string_view text);

/// Digests small data whole. Of more it reads a bounded part, from at most 1,024 files. Throws as
/// DataFile does, naming `key`.
void digest_files(const Files& files, const std::string& key, Listing& listing);

/// "a.csv has changed; b.csv and 2 more are new". Empty if no file can be named.
std::string describe_changes(const Listing& before, const Listing& now);

}  // namespace holdfast
