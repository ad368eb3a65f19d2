#include "data/record_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/random.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/value.h"
#include "data/features/box_packer.h"
#include "data/features/field_hash.h"
#include "data/features/id_packer.h"
#include "data/features/number_packer.h"
#include "data/lanes/permutation.h"
#include "data/limits.h"
#include "data/partitions.h"

namespace holdfast {
namespace {

using Found = RecordReader::Found;
using OpenFiles = std::vector<std::shared_ptr<const OpenFile>>;

constexpr std::size_t kMostOpenFiles = 128;

/// Throws InputError if two of the files say that they have different numbers of records.
void require_equal_counts(const OpenFiles& files) {
  const auto first = files.front()->records->count();
  for (const auto& open : files) {
    const auto count = open->records->count();
    if (!count || !first || count == first) continue;
    if (count == 0 || first == 0)
      (count == 0 ? open : files.front())->file.refuse("has no records");
    open->file.refuse(fmt::format("has {}, but {} has {}", counted(*count, "record"),
                                  files.front()->file.label(), with_commas(*first)));
  }
}

/// A reader of the same block of each file, or none if the block is empty.
std::vector<std::unique_ptr<RecordReader>> read_each(const OpenFiles& files, Block block) {
  const auto is_splittable = [&](const auto& open) {
    // Several files are cut alike only by their counts.
    return open->records->why_unsplittable().empty() &&
           (files.size() == 1 || open->records->count());
  };
  std::vector<std::unique_ptr<RecordReader>> readers;
  // The survey saw only some of the files. Of one that cannot be cut, block 0 has it all.
  if (!std::ranges::all_of(files, is_splittable)) {
    if (block.index > 0) return readers;
    block = {};
  }
  for (const auto& open : files) readers.push_back(open->records->read(block, open->keys));
  return readers;
}

/// Joins the records of a reader for each file into records of `keys` fields.
template <class Reader>
class JoinedReader : public Reader {
 public:
  JoinedReader(OpenFiles files, std::vector<std::unique_ptr<Reader>> readers, std::size_t keys)
      : files_(std::move(files)),
        keys_(keys),
        parts_(files_.size()),
        readers_(std::move(readers)) {}

  Found next(Record& record) override {
    if (readers_.empty()) return Found::end;
    if (readers_.size() == 1 && files_[0]->keys.size() == keys_) return readers_[0]->next(record);

    record.reset(keys_);
    Found found = Found::end;
    culprit_ = 0;
    for (std::size_t i = 0; i < readers_.size(); ++i) {
      const Found own = readers_[i]->next(parts_[i]);
      if (i > 0 && (own == Found::end) != (found == Found::end)) {
        files_[i]->file.refuse(fmt::format("has {} records than {}",
                                           own == Found::end ? "fewer" : "more",
                                           files_[0]->file.label()));
      }
      if (own == Found::damage) culprit_ = i;
      if (found != Found::damage) found = own;
      if (own != Found::record) continue;
      std::ranges::swap_ranges(parts_[i].fields,
                               std::span(record.fields).subspan(files_[i]->first_key));
    }
    return found;
  }

  std::string place() const override { return place_in(culprit_); }
  std::string place_of(std::size_t key) const override {
    std::size_t file = files_.size() - 1;
    while (files_[file]->first_key > key) --file;
    return place_in(file);
  }
  std::string damage() const override { return readers_[culprit_]->damage(); }

 protected:
  const std::vector<std::unique_ptr<Reader>>& readers() const { return readers_; }

 private:
  std::string place_in(std::size_t file) const {
    const std::string within = readers_[file]->place();
    return files_[file]->file.label() + (within.empty() ? "" : ", " + within);
  }

  OpenFiles files_;
  std::size_t keys_;
  std::vector<Record> parts_;
  std::vector<std::unique_ptr<Reader>> readers_;
  /// The reader that found the last damage, or else the first.
  std::size_t culprit_ = 0;
};

class JoinedSeekingReader final : public JoinedReader<SeekingReader> {
 public:
  using JoinedReader::JoinedReader;

  void seek(std::uint64_t number) override {
    for (const auto& reader : readers()) reader->seek(number);
  }
  void prefetch(std::uint64_t number) const override {
    for (const auto& reader : readers()) reader->prefetch(number);
  }
};

/// Gives the records of which `keeps(found, record, number)` approves.
template <class Keeps>
class FilteredReader final : public RecordReader {
 public:
  FilteredReader(std::unique_ptr<RecordReader> reader, Keeps keeps)
      : reader_(std::move(reader)), keeps_(std::move(keeps)) {}

  Found next(Record& record) override {
    while (true) {
      const Found found = reader_->next(record);
      if (found == Found::end || keeps_(found, record, number_++)) return found;
    }
  }
  std::string place() const override { return reader_->place(); }
  std::string place_of(std::size_t key) const override { return reader_->place_of(key); }
  std::string damage() const override { return reader_->damage(); }

 private:
  std::unique_ptr<RecordReader> reader_;
  Keeps keeps_;
  std::uint64_t number_ = 0;
};

template <class Keeps>
std::unique_ptr<RecordReader> filtered(std::unique_ptr<RecordReader> reader, Keeps keeps) {
  return std::make_unique<FilteredReader<Keeps>>(std::move(reader), std::move(keeps));
}

/// A bare array answers to any name, and would be crossed with itself or be its own weights.
void require_distinct_arrays(const FeatureSpec& feature, const OpenFile& open) {
  const auto other = std::ranges::adjacent_find(open.keys, std::not_equal_to(), &Key::name);
  if (other == open.keys.end() || !open.records->answers_to_any_name()) return;
  open.file.refuse(printable(
      fmt::format("is one array, but features.{} reads {} and {}: save them in one .npz file",
                  feature.name, in_quotes(other[0].name), in_quotes(other[1].name))));
}

std::int64_t innermost_of(const FeatureSpec& feature) {
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  if (number == nullptr) return 0;
  Shape shape = number->shape;
  if (!number->is_sequence()) std::erase(shape, 1);
  return shape.size() > 1 ? shape.back() : 0;
}

/// A record is held out if its draw in [0, 1) is below the fraction. Draws leave out the seed, so
/// that runs with different seeds can be compared. By place, each run of records has draws from all
/// over the interval, so even a small table gives its share of every stretch.
double holdout_draw(const ListedFile& file, std::uint64_t place) {
  constexpr std::uint64_t kRun = 64;
  const RandomKey key = RandomKey(file.name_hash).with(place / kRun);
  const std::uint64_t rank = Permutation(kRun, key.with(0)).at(place % kRun);
  return (static_cast<double>(rank) + key.with(1).uniform(rank)) / kRun;
}

/// Of a block's first record: its number in the file if that is known, and otherwise one that no
/// other block's records have.
std::uint64_t first_place(const ListedFile& file, const RecordFile& records, Block part) {
  if (part.index == 0) return 0;
  if (const std::optional<std::uint64_t> first = records.records_before(part)) return *first;
  if (part.index <= file.records_before.size()) return file.records_before[part.index - 1];
  return part.index << 32U;
}

bool takes_doubles(const FeatureSpec& feature) {
  if (const auto* classes = std::get_if<ClassFeature>(&feature.kind)) {
    return !classes->exact_spelling;
  }
  return std::holds_alternative<PassthroughFeature>(feature.kind) || is_in_doubles(feature) ||
         lacks_statistics(feature);
}

}  // namespace

OpenFile::OpenFile(const Files& files, std::string key, const ListedFile& listed,
                   const DataSpec& data)
    : OpenFile(files, std::move(key), listed.path, data) {
  records->set_class(class_folder_of(listed, data.folders));
  // A part without columns has no rows to give any to.
  if (listed.partition_hash == 0 || (records->has_schema() && records->keys().empty())) return;
  records = with_partitions(std::move(records), partitions_in_path(listed), file, data);
}

std::vector<Key> keys_of(const FeatureSpec& feature) {
  if (std::holds_alternative<IdFeature>(feature.kind)) return id_keys(feature);
  if (is_boxes(feature)) return box_keys(feature);
  Key::Use use = Key::Use::text;
  if (std::holds_alternative<NumberFeature>(feature.kind)) use = Key::Use::number;
  if (std::holds_alternative<ClassFeature>(feature.kind) || is_calendar(feature)) {
    use = Key::Use::category;
  }
  if (std::holds_alternative<ImageFeature>(feature.kind)) use = Key::Use::image;
  std::vector<Key> keys;
  keys.reserve(feature.from.size() + 1);
  for (const std::string& name : feature.from) keys.push_back({.name = name, .use = use});
  if (keys.empty()) keys.push_back({.name = feature.name, .use = use});
  if (keys.size() == 1) keys.front().innermost = innermost_of(feature);
  for (Key& key : keys) key.takes_doubles = takes_doubles(feature);
  return keys;
}

std::string key_of_file(const Job& job, Split split, std::size_t index) {
  const bool is_by_feature = !source_of(job.data, split).by_feature.empty();
  return key_of(job.data, split) + (is_by_feature ? "." + job.features[index].name : "");
}

void require_unchanged(const DataFile& file, const ListedFile& listed) {
  if (file.size() == listed.bytes) return;
  file.refuse(fmt::format("has changed since the job started: it had {} and now has {}",
                          counted(listed.bytes, "byte"), with_commas(file.size())));
}

std::string lacks_key(const OpenFile& open, const std::string& key) {
  const std::optional<std::string> near = nearest(key, open.records->keys());
  return printable(fmt::format("{} has no key or column {}{}", open.file.label(), in_quotes(key),
                               near ? "; the nearest is " + in_quotes(*near) : ""));
}

std::string part_lacks_key(const OpenFile& open, const std::string& key) {
  return lacks_key(open, key) +
         ". If only some files are meant to have it, set data.allow_absent_columns = true";
}

bool must_have(const OpenFile& open, const Key& key, const DataSpec& data) {
  return !data.allow_absent_columns && !key.is_optional && key.use != Key::Use::text &&
         open.records->has_schema();
}

RecordSource::RecordSource(const Files& files, const Job& job, Split split, Listing listing)
    : files_(files),
      job_(job),
      split_(split),
      listing_(std::move(listing)),
      is_by_feature_(!source_of(job.data, split).by_feature.empty()) {
  for (const FeatureSpec& feature : job.features) {
    for (Key& key : keys_of(feature)) {
      // The text of an image file is its path, which differs from host to host.
      if (key.use != Key::Use::text) hashed_.push_back(keys_.size());
      keys_.push_back(std::move(key));
    }
  }
  const bool has_holdout = is_held_out(job.data);
  if (has_holdout && !job.data.holdout->keys.empty()) {
    hashed_.clear();
    for (const std::string& name : job.data.holdout->keys) {
      // As a number it would be rounded, which makes neighbouring ids one.
      const bool takes_any = job.data.exact_spelling || is_by_feature_;
      const auto same = std::ranges::find_if(keys_, [&](const Key& key) {
        return key.name == name && (takes_any || key.use != Key::Use::number);
      });
      hashed_.push_back(static_cast<std::size_t>(same - keys_.begin()));
      if (same != keys_.end()) continue;
      keys_.push_back(
          {.name = name, .use = Key::Use::category, .takes_doubles = !job.data.exact_spelling});
    }
  }

  for (std::size_t unit = 0; unit < (is_by_feature_ ? 1 : listing_.files.size()); ++unit) {
    const std::uint64_t bytes = std::max<std::uint64_t>(unit_bytes(unit), 1);
    const std::uint64_t count =
        listing_.block_bytes > 0 ? ((bytes - 1) / listing_.block_bytes) + 1 : 1;
    unit_starts_.push_back(unit_starts_.back() + count);
  }
  end_block_ = unit_starts_.back();
  if (has_holdout && job.data.holdout->by == Holdout::By::last) {
    if (split == Split::train) end_block_ = listing_.holdout_block + 1;
    if (split == Split::eval) first_block_ = listing_.holdout_block;
  }
  for (std::size_t unit = unit_of(0); unit_starts_[unit] < end_block_; ++unit) {
    const std::uint64_t first = std::max(unit_starts_[unit], first_block_);
    const std::uint64_t each = bytes_of(first - first_block_);
    bytes_ += each * (std::min(unit_starts_[unit + 1], end_block_) - first);
    largest_block_ = std::max(largest_block_, each);
  }
}

RandomKey RecordSource::key_of_fields(const Record& record,
                                      std::span<const std::size_t> keys) const {
  RandomKey hash(0);
  for (const std::size_t key : keys) {
    hash = job_.data.exact_spelling ? with_exact_field(hash, record.fields[key])
                                    : with_field(hash, record.fields[key], keys_[key].use);
  }
  return hash;
}

void RecordSource::take_ids() {
  if (is_held_out(job_.data) && job_.data.holdout->by == Holdout::By::hash) return;
  auto key = keys_.begin();
  for (const FeatureSpec& feature : job_.features) {
    const bool has_ids = std::holds_alternative<IdFeature>(feature.kind);
    key =
        std::ranges::move(has_ids ? id_keys(feature, /*with_makers=*/true) : keys_of(feature), key)
            .out;
  }
}

std::size_t RecordSource::unit_of(std::uint64_t block) const {
  const auto after = std::ranges::upper_bound(unit_starts_, first_block_ + block);
  return static_cast<std::size_t>(after - unit_starts_.begin()) - 1;
}

Block RecordSource::part_of(std::uint64_t block) const {
  const std::size_t unit = unit_of(block);
  return {.index = first_block_ + block - unit_starts_[unit],
          .count = unit_starts_[unit + 1] - unit_starts_[unit]};
}

bool RecordSource::is_read_in_passes() const {
  return job_.data.sampling == Sampling::fair && listing_.block_bytes == 0 &&
         bytes_ <= kMostRereadBytes;
}

std::uint64_t RecordSource::unit_bytes(std::size_t unit) const {
  return is_by_feature_ ? listing_.bytes() : listing_.files[unit].bytes;
}

std::uint64_t RecordSource::bytes_of(std::uint64_t block) const {
  const std::size_t unit = unit_of(block);
  return std::max<std::uint64_t>(unit_bytes(unit) / (unit_starts_[unit + 1] - unit_starts_[unit]),
                                 1);
}

OpenFiles RecordSource::files_of(std::uint64_t block) const {
  if (!is_by_feature_) return {open(unit_of(block))};
  OpenFiles files;
  files.reserve(listing_.files.size());
  for (std::size_t index = 0; index < listing_.files.size(); ++index) files.push_back(open(index));
  return files;
}

std::unique_ptr<RecordReader> RecordSource::read(std::uint64_t block) const {
  const OpenFiles files = files_of(block);
  require_equal_counts(files);
  if (!is_by_feature_) require_columns(*files.front());
  std::unique_ptr<RecordReader> reader = std::make_unique<JoinedReader<RecordReader>>(
      files, read_each(files, part_of(block)), keys_.size());
  if (!is_held_out(job_.data)) return reader;

  const bool wants_held = split_ == Split::eval;
  if (job_.data.holdout->by == Holdout::By::place) {
    const ListedFile* file = &file_of(block);
    const std::uint64_t first = first_place(*file, *files.front()->records, part_of(block));
    return filtered(std::move(reader), [=, this](Found found, const Record&, std::uint64_t number) {
      return wants_held == (found == Found::record &&
                            holdout_draw(*file, first + number) < job_.data.holdout->fraction);
    });
  }
  if (job_.data.holdout->by == Holdout::By::hash) {
    return filtered(std::move(reader), [=, this](Found found, const Record& record, std::uint64_t) {
      return wants_held == (found == Found::record && key_of_fields(record, hashed_).uniform(0) <
                                                          job_.data.holdout->fraction);
    });
  }
  if (first_block_ + block != listing_.holdout_block) return reader;
  return filtered(std::move(reader), [=, this](Found, const Record&, std::uint64_t number) {
    return wants_held == (number >= listing_.holdout_record);
  });
}

std::uint64_t RecordSource::count() const { return open(0)->records->count().value_or(0); }

std::unique_ptr<SeekingReader> RecordSource::read_seeking() const {
  const OpenFiles files = files_of(0);
  require_equal_counts(files);
  std::vector<std::unique_ptr<SeekingReader>> readers;
  for (const auto& open : files) {
    readers.push_back(open->records->read_seeking(open->keys));
    if (!readers.back()) open->file.refuse("has changed since the job started: its format is new");
  }
  return std::make_unique<JoinedSeekingReader>(files, std::move(readers), keys_.size());
}

std::shared_ptr<const OpenFile> RecordSource::open(std::size_t index) const {
  {
    const std::scoped_lock lock(mutex_);
    const auto known = std::ranges::find(recent_, index, [](auto& entry) { return entry.first; });
    if (known != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, known);
      return known->second;
    }
  }
  const ListedFile& listed = listing_.files[index];
  auto open =
      std::make_shared<OpenFile>(files_, key_of_file(job_, split_, index), listed, job_.data);
  require_unchanged(open->file, listed);
  assign_keys(index, *open);

  const std::scoped_lock lock(mutex_);
  recent_.emplace_front(index, open);
  if (recent_.size() > kMostOpenFiles) recent_.pop_back();
  return open;
}

void RecordSource::require_columns(const OpenFile& open) const {
  const auto lacking = std::ranges::find_if(open.keys, [&](const Key& key) {
    return must_have(open, key, job_.data) && !open.records->has(key);
  });
  // A part without any column has no rows either.
  if (lacking == open.keys.end() || open.records->keys().empty()) return;
  throw InputError(listing_.files.size() > 1 ? part_lacks_key(open, lacking->name)
                                             : lacks_key(open, lacking->name));
}

void RecordSource::assign_keys(std::size_t index, OpenFile& open) const {
  open.keys = keys_;
  if (is_by_feature_) {
    for (const FeatureSpec& earlier : std::span(job_.features).first(index)) {
      open.first_key += keys_of(earlier).size();
    }
    const FeatureSpec& feature = job_.features[index];
    open.keys = keys_of(feature);
    // Elsewhere a holdout may hash the values, and stored holdouts have hashed them as integers.
    open.keys.front().takes_bytes =
        listing_.is_indexed && open.keys.front().use == Key::Use::number;
    if (std::holds_alternative<IdFeature>(feature.kind)) require_distinct_arrays(feature, open);
    const std::string& named = source_of(job_.data, split_).by_feature.at(feature.name);
    if (named.size() > open.file.path().size()) {
      open.keys.front().name = named.substr(open.file.path().size() + 1);
      open.records->select(open.keys.front().name);
      return;
    }
  }
  const bool is_bare = open.keys.size() == 1 && open.records->answers_to_any_name();
  if (is_bare && !open.records->has(open.keys.front())) {
    open.keys.front().name = open.records->keys().front();
  }
}

}  // namespace holdfast
