#include "cli/inspect/sample.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "data/formats/number_clues.h"
#include "data/formats/numpy.h"
#include "data/formats/table_layout.h"
#include "data/paths.h"
#include "data/record_source.h"

namespace holdfast {
namespace {

using Found = RecordReader::Found;
using Take = std::function<void(const Record&)>;

constexpr std::size_t kMostFilesRead = 500;
constexpr std::uint64_t kPlacesInFile = 16;
constexpr std::size_t kShownDamage = 3;
/// A small file is read whole even if it is compressed, within reason.
constexpr std::uint64_t kMostInflation = 4;

/// `budget` is in bytes, for which the values that are read stand in.
void read_block(const DataFile& file, RecordReader& reader, std::uint64_t budget, const Take& take,
                SampleTally& tally) {
  constexpr std::uint64_t kBytesOfRecord = 16;
  Record record;
  for (std::uint64_t spent = 0; spent < budget; spent += kBytesOfRecord) {
    const Found found = reader.next(record);
    if (found == Found::end) return;
    if (found == Found::damage) {
      if (++tally.damaged > kShownDamage) continue;
      tally.damage.push_back(
          fmt::format("{}, {}: {}", file.label(), reader.place(), reader.damage()));
      continue;
    }
    ++tally.records;
    take(record);
    for (const Field& field : record.fields) {
      spent += field.size();
      for (const std::string_view text : field.texts) spent += text.size();
    }
  }
  tally.is_whole = false;
}

}  // namespace

FileSample::FileSample(const Files& files, std::span<const ListedFile> found, std::uint64_t bytes)
    : files_(files), bytes_(bytes), has_all_files_(found.size() <= kMostFilesRead) {
  const std::size_t count = std::min(found.size(), kMostFilesRead);
  for (std::size_t i = 0; i < count; ++i) chosen_.push_back(found[i * found.size() / count]);
}

FileSample::Header FileSample::read_header(const DataSpec& data) const {
  const ListedFile& largest = *std::ranges::max_element(chosen_, {}, &ListedFile::bytes);
  const OpenFile open(files_, "", largest, data);
  const DataFile& file = open.file;
  const std::unique_ptr<RecordFile>& records = open.records;
  const FileHead head = read_head(file);
  Header header{.description = records->description(),
                .why_unsplittable = records->why_unsplittable()};
  if (chosen_.size() == 1) header.count = records->count();
  for (const std::string& warning : records->warnings()) {
    header.warnings.push_back(fmt::format("{} {}", file.path(), warning));
  }
  const bool is_of_table = records->has_text_cells();
  const std::vector<std::string> names = records->keys();
  for (const std::string& name : names) {
    Key key{.name = name, .use = Key::Use::category};
    if (name == "image" && !is_of_table) key.use = Key::Use::image;
    if (name == "path" && !is_of_table) key.use = Key::Use::text;
    NumberClues clues;
    records->add_clues(key, clues);
    NumberStyle style = style_of(clues, data.table);
    style.takes_flags = false;  // Yes and no make better classes.
    header.profiles.push_back(
        {.key = key, .shape = records->shape(key), .is_of_table = is_of_table, .style = style});
    header.profiles.back().date_orders = DateOrders({}, data.date_order);
  }
  // A partition's value is a text that may spell a number, whatever the format.
  for (const Partition& partition : partitions_in_path(largest)) {
    for (KeyProfile& profile : header.profiles) {
      if (profile.key.name == partition.column) profile.is_of_table = true;
    }
  }
  header.answers_to_any_name = records->answers_to_any_name();

  // An archive's side notes, such as the names of its classes, are not read with its records.
  if (is_numpy(head) && names.size() > 1) {
    std::erase_if(header.profiles, [&](const KeyProfile& profile) {
      try {
        records->read({}, {&profile.key, 1});
        return false;
      } catch (const InputError& error) {
        header.warnings.emplace_back(error.what());
        return true;
      }
    });
  }
  return header;
}

SampleTally FileSample::read(const DataSpec& data, std::span<const Key> keys,
                             const Take& take) const {
  SampleTally tally{.is_whole = has_all_files_};
  const std::uint64_t share = bytes_ / chosen_.size();
  for (const ListedFile& found : chosen_) {
    const OpenFile open(files_, "", found, data);
    const DataFile& file = open.file;
    const std::unique_ptr<RecordFile>& records = open.records;
    if (found.bytes <= share || records->count() == 1) {
      read_block(file, *records->read({}, keys), kMostInflation * share, take, tally);
    } else if (!records->why_unsplittable().empty()) {
      read_block(file, *records->read({}, keys), share, take, tally);
    } else {
      tally.is_whole = false;
      const std::uint64_t places = std::max<std::uint64_t>(kPlacesInFile / chosen_.size(), 1);
      for (std::uint64_t place = 0; place < places; ++place) {
        read_block(file, *records->read({place, places}, keys), share / places, take, tally);
      }
    }
  }
  return tally;
}

SampleTally FileSample::profile(const DataSpec& data, std::span<KeyProfile> profiles) const {
  std::vector<Key> keys;
  keys.reserve(profiles.size());
  for (const KeyProfile& profile : profiles) keys.push_back(profile.key);
  return read(data, keys, [&](const Record& record) {
    for (std::size_t i = 0; i < keys.size(); ++i) profiles[i].add(record.fields[i]);
  });
}

}  // namespace holdfast
