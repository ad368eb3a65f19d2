#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/job.h"
#include "data/data_file.h"
#include "data/formats/byte_stream.h"
#include "data/record.h"

namespace holdfast {

/// Block `index` of a file that is cut into `count`. For any `count`, the blocks in order hold
/// every record once, in order; a block may hold none.
struct Block {
  std::uint64_t index = 0;
  std::uint64_t count = 1;

  /// Its share of `total` bytes or rows. A format that knows its number of records shares out
  /// those, so that files of equal length are cut alike. Any other shares out the file's bytes, and
  /// a record belongs to the block in which it begins.
  constexpr std::uint64_t begin(std::uint64_t total) const { return edge(index, total); }
  constexpr std::uint64_t end(std::uint64_t total) const { return edge(index + 1, total); }

 private:
  constexpr std::uint64_t edge(std::uint64_t number, std::uint64_t total) const {
    return (total / count * number) + (total % count * number / count);
  }
};

/// Reads the records of one block in order. One thread at a time may use it.
class RecordReader {
 public:
  enum class Found : std::uint8_t { record, damage, end };

  virtual ~RecordReader() = default;

  /// After `damage` the next call goes on behind the damaged record. Throws InputError if the rest
  /// of the file cannot be understood, and Error if it cannot be read; both name the file.
  /// From the second call on, `record` must be new, reset, or as the last call left it.
  virtual Found next(Record& record) = 0;
  /// Where the last record or damage is: "line 12", "offset 4,096". Only for messages.
  virtual std::string place() const = 0;
  /// Where the last record has the key with that number, if its keys lie in several files.
  virtual std::string place_of(std::size_t /*key*/) const { return place(); }
  /// What is wrong with the damaged record, to follow "FILE, line 12: ", as in "it has 3 cells, not
  /// 15".
  virtual std::string damage() const = 0;
};

/// Reads a whole file's records in any order.
class SeekingReader : public RecordReader {
 public:
  /// Makes `next` give the record with that number, from 0.
  virtual void seek(std::uint64_t number) = 0;
  /// Says that the record, which must exist, will be wanted soon.
  virtual void prefetch(std::uint64_t number) const = 0;
};

struct NumberClues;

/// A file whose format is known. Any thread may use it, and its readers must not outlive it.
/// Training opens files again and again, so opening should take few and small reads.
class RecordFile {
 public:
  virtual ~RecordFile() = default;

  /// The user has named the one key that is wanted of it, which settles what a file of several
  /// parts would otherwise choose. Call it before anything else.
  virtual void select(std::string_view /*key*/) {}
  /// Gives an image file the class that its folder names. Call it before anything else.
  virtual void set_class(std::string_view /*name*/) {}

  /// For people: "TFRecord of Examples (gzip)".
  virtual std::string description() const = 0;
  /// The names in its header, or in its first records.
  virtual std::vector<std::string> keys() const = 0;
  /// Whether `key` finds anything in this file. By default, whether it is one of `keys`.
  virtual bool has(const Key& key) const;
  /// The column or array that `key` finds, which is the same for all its spellings.
  virtual std::string origin_of(const Key& key) const { return key.name; }
  /// Whether it is meant to hold both training and evaluation data.
  virtual bool has_parts() const { return false; }
  /// Whether its values are cells of text, as in CSV and TSV, which may spell numbers.
  virtual bool has_text_cells() const { return false; }
  /// Adds what its cells of text under `key` show of how numbers are written. It may read a few
  /// megabytes.
  virtual void add_clues(const Key& /*key*/, NumberClues& /*clues*/) const {}
  /// Whether `keys` come from a header or a schema, so that no record can have any other.
  virtual bool has_schema() const { return has_text_cells() || count().has_value(); }
  /// Whether a key can have another number of values in each record, as boxes need.
  virtual bool holds_lists() const { return false; }
  /// The shape of `key` in every record, if the file says it.
  virtual std::optional<Shape> shape(const Key& /*key*/) const { return std::nullopt; }
  /// The number of records, if the file says it.
  virtual std::optional<std::uint64_t> count() const { return std::nullopt; }
  /// The number of the block's first record, if the file says it.
  virtual std::optional<std::uint64_t> records_before(Block block) const {
    const std::optional<std::uint64_t> records = count();
    return records ? std::optional(block.begin(*records)) : std::nullopt;
  }
  /// Whether it is one bare array, whose name no job could know.
  virtual bool answers_to_any_name() const { return count() && keys().size() == 1; }
  /// Into how many blocks it is best cut, as Parquet is into its row groups. It is cut by those and
  /// not by its `count`. 0 if a block may begin anywhere at no cost.
  virtual std::uint64_t row_groups() const { return 0; }
  /// Why it can only be read from its start, as in "it is compressed"; empty if it can be cut.
  virtual std::string why_unsplittable() const { return {}; }
  /// Whether it has a `count` and `read_seeking`. Such files are shuffled in another way, so a
  /// format that stored jobs read may not change its answer.
  virtual bool can_seek() const { return false; }
  /// What the user should know about how it is read. Each follows the file's name.
  virtual std::vector<std::string> warnings() const { return {}; }

  /// Reads up to `most_bytes` for checksums that span its blocks, which no block's reader can
  /// verify. Throws InputError if one is wrong.
  virtual void verify(std::uint64_t /*most_bytes*/) const {}

  /// Reads little more of the file than the block, which is the whole file if that is unsplittable.
  /// A key that the file lacks is absent from every record. Two keys may have one name. `keys` must
  /// outlive the reader.
  virtual std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const = 0;
  /// Null unless it `can_seek`. It may first read all of the file into memory, and throws as a
  /// RecordReader does. `keys` must outlive the reader.
  virtual std::unique_ptr<SeekingReader> read_seeking(std::span<const Key> /*keys*/) const {
    return nullptr;
  }
};

/// How a file begins.
struct FileHead {
  /// Up to kBytes of its content, inflated if it is compressed.
  std::string bytes;
  Compression compression = Compression::none;
  /// What the job declares it to be in, should it be text. Empty if it declares nothing.
  std::string encoding;

  static constexpr std::size_t kBytes = 4096;
};

/// Throws InputError if compressed data is corrupt or truncated within the head.
FileHead read_head(const DataFile& file, std::string_view encoding = {});

/// Opens `file` as the first format that recognises it. An empty file has no records. Throws
/// InputError if there is no such format. `file` and `data` must outlive the result.
std::unique_ptr<RecordFile> open_records(const DataFile& file, const DataSpec& data);

}  // namespace holdfast
