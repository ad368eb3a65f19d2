#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "data/dataset.h"
#include "data/formats/format.h"
#include "data/listing.h"

namespace holdfast {

/// The keys that a feature is read from.
std::vector<Key> keys_of(const FeatureSpec& feature);

/// A listed file, open.
struct OpenFile {
  /// Its records have the class and the columns that its folders give it.
  OpenFile(const Files& files, std::string key, const ListedFile& listed, const DataSpec& data);
  /// For what the file says by itself.
  OpenFile(const Files& files, std::string key, std::string path, const DataSpec& data)
      : file(files, std::move(key), std::move(path)), records(open_records(file, data)) {}

  DataFile file;
  std::unique_ptr<RecordFile> records;
  /// What it is asked for: the source's keys from `first_key` on, under the names that it knows.
  std::vector<Key> keys;
  std::size_t first_key = 0;
};

/// The job key that names a listing's file, such as "data.train" or "data.train.image".
std::string key_of_file(const Job& job, Split split, std::size_t index);
/// Throws InputError unless the file has the size that was listed.
void require_unchanged(const DataFile& file, const ListedFile& listed);
/// Says that the file has no such key, and which is the nearest.
std::string lacks_key(const OpenFile& open, const std::string& key);
/// Also says what to do about a column that only some files have.
std::string part_lacks_key(const OpenFile& open, const std::string& key);
/// Whether the file would be refused for lacking the key.
bool must_have(const OpenFile& open, const Key& key, const DataSpec& data);

/// A split's records as a row of blocks, each of which can be read by itself. With a holdout it
/// has only the records of its own side. Any thread may use it.
class RecordSource {
 public:
  /// It reads nothing yet. `files` and `job` must outlive it.
  RecordSource(const Files& files, const Job& job, Split split, Listing listing);

  /// Lets formats make ids themselves, for records that only an EntryWriter will see. Call it
  /// before
  /// anything is read.
  void take_ids();

  /// Each feature's keys in turn, and then any that only the holdout needs.
  std::span<const Key> keys() const { return keys_; }
  const Listing& listing() const { return listing_; }
  /// A hash of the values that one of its records has for some of the `keys`.
  RandomKey key_of_fields(const Record& record, std::span<const std::size_t> keys) const;
  const Files& files() const { return files_; }
  /// Whether each file holds one feature.
  bool is_by_feature() const { return is_by_feature_; }
  /// The listing's file with that number. Throws as `open_records` does.
  std::shared_ptr<const OpenFile> open(std::size_t index) const;

  std::uint64_t blocks() const { return end_block_ - first_block_; }
  /// How much of its file a block covers.
  std::uint64_t bytes_of(std::uint64_t block) const;
  /// Of all the blocks, and of the largest.
  std::uint64_t bytes() const { return bytes_; }
  std::uint64_t largest_block() const { return largest_block_; }
  /// Whether its files cannot be cut, and are small enough to be read again for each shuffle
  /// buffer.
  bool is_read_in_passes() const;

  /// The number of the file that holds a block, or 0 if each file holds one feature.
  std::size_t unit_of(std::uint64_t block) const;
  /// Which part of that file the block is.
  Block part_of(std::uint64_t block) const;
  /// The file that holds a block, or the first of them.
  const ListedFile& file_of(std::uint64_t block) const { return listing_.files[unit_of(block)]; }
  /// The file that holds a block, or one for each feature. Throws as `open_records` does.
  std::vector<std::shared_ptr<const OpenFile>> files_of(std::uint64_t block) const;
  /// The reader's `place` names the file too. It must not outlive this object. Throws InputError
  /// if the file lacks a key that it `must_have`.
  std::unique_ptr<RecordReader> read(std::uint64_t block) const;

  /// Of a listing that `is_indexed`: the number of records.
  std::uint64_t count() const;
  /// Of a listing that `is_indexed`: a reader of all the records. It must not outlive this object.
  std::unique_ptr<SeekingReader> read_seeking() const;

 private:
  std::uint64_t unit_bytes(std::size_t unit) const;
  void require_columns(const OpenFile& open) const;
  void assign_keys(std::size_t index, OpenFile& open) const;

  const Files& files_;
  const Job& job_;
  Split split_;
  Listing listing_;
  bool is_by_feature_;
  std::vector<Key> keys_;
  /// The keys that decide a holdout by hash.
  std::vector<std::size_t> hashed_;
  /// The first block of each unit, and at last the number of all blocks.
  std::vector<std::uint64_t> unit_starts_{0};
  std::uint64_t first_block_ = 0;
  std::uint64_t end_block_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t largest_block_ = 0;

  mutable std::mutex mutex_;
  /// The files that were last used, newest first.
  mutable std::list<std::pair<std::size_t, std::shared_ptr<const OpenFile>>> recent_;
};

}  // namespace holdfast
