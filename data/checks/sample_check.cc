#include "data/checks/sample_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "core/base/text.h"
#include "core/job/features.h"
#include "data/checks/box_census.h"
#include "data/checks/columns.h"
#include "data/checks/image_folders.h"
#include "data/features/entries.h"

namespace holdfast {
namespace {

using OpenFiles = std::vector<std::shared_ptr<const OpenFile>>;

constexpr std::size_t kFilesToOpen = 8;
/// Decoding images is slow, so the rest of them are only checked to be there.
constexpr std::size_t kImagesToDecode = 64;
constexpr std::size_t kDamagesToShow = 3;
/// An unsplittable file of this size may not fit a shuffle buffer once it is decoded.
constexpr std::uint64_t kLargeBytes = 16 << 20;
/// How much is read for checksums of whole arrays.
constexpr std::uint64_t kVerifiedBytes = 256 << 20;

/// Files from all over the sample, from its first to its last.
OpenFiles some_files(const Sample& sample) {
  const std::vector<std::uint64_t>& blocks = sample.blocks();
  const std::size_t count = std::min(blocks.size(), kFilesToOpen);
  OpenFiles files;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t piece = i == 0 ? 0 : i * (blocks.size() - 1) / (count - 1);
    for (auto& open : sample.source().files_of(blocks[piece])) {
      if (std::ranges::find(files, open) == files.end()) files.push_back(std::move(open));
    }
  }
  return files;
}

/// Checks that the file's format can hold the features, and that its shapes are theirs. Flat values
/// may take any shape, but [3, 32, 32] is not [32, 32, 3].
void check_form(const OpenFile& open, const Job& job, Verdicts& verdicts) {
  const auto squeezed = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  std::size_t next_key = 0;
  for (const FeatureSpec& feature : job.features) {
    const std::size_t key =
        std::exchange(next_key, next_key + keys_of(feature).size()) - open.first_key;
    if (is_boxes(feature) && key < open.keys.size() && !open.records->holds_lists()) {
      verdicts.problems.push_back(fmt::format(
          "{} cannot hold features.{}: its format is {}, and boxes need TFRecord files with the "
          "keys of TensorFlow's Object Detection API",
          open.file.key(), feature.name, open.records->description()));
    }
    const auto* number = std::get_if<NumberFeature>(&feature.kind);
    if (number == nullptr || number->is_sequence() || feature.from.size() > 1 ||
        key >= open.keys.size()) {
      continue;
    }
    const Shape given = open.records->shape(open.keys[key]).value_or(Shape{});
    const Shape wanted = squeezed(number->shape);
    if (squeezed(given).size() > 1 && wanted.size() > 1 && squeezed(given) != wanted) {
      verdicts.problems.push_back(
          fmt::format("{} has records of shape {}, but features.{}.shape is {}", open.file.label(),
                      to_string(given), feature.name, to_string(number->shape)));
    }
  }
}

std::string why_empty(const RecordSource& source, const Job& job, Split split) {
  if (is_held_out(job.data)) {
    return split == Split::eval ? "data.holdout sets no record aside; raise its fraction"
                                : "data.train has no record outside data.holdout";
  }
  const std::vector<ListedFile>& files = source.listing().files;
  return printable(fmt::format("{}: {}{} no records", key_of(job.data, split), files.front().path,
                               files.size() > 1 ? " and the other files have" : " has"));
}

std::vector<BoxCensus> censuses_of(const Job& job, std::size_t pieces) {
  std::vector<BoxCensus> censuses;
  std::size_t keys = 0;
  for (const FeatureSpec& feature : job.features) {
    if (is_boxes(feature)) censuses.emplace_back(feature, keys, pieces);
    keys += keys_of(feature).size();
  }
  return censuses;
}

/// What one piece of the sample has held.
struct PieceCounts {
  std::uint64_t examples = 0;
  Omissions omitted;
  std::vector<std::string> damages;
  RowSketch rows;
  Words scratch;
};

/// A message less its numbers and the value that it quotes, which differ from row to row.
std::string kind_of_damage(std::string damage) {
  constexpr std::string_view kBeforeValue = " holds ";
  if (const std::size_t at = damage.find(kBeforeValue); at != std::string::npos) {
    const std::size_t end = damage.rfind('"', damage.find("\", ", at));
    if (end != std::string::npos && end > at) damage.erase(at, end - at);
  }
  bool is_quoted = false;
  std::string kind;
  for (const char letter : damage) {
    is_quoted = is_quoted != (letter == '"');
    if (is_quoted || letter < '0' || letter > '9') kind += letter;
  }
  return kind;
}

/// Of a damage like the one before it, only the place: "line 3".
std::string joined_damages(std::span<const std::string> damages) {
  std::string text = damages.front();
  for (std::size_t i = 1; i < damages.size(); ++i) {
    const std::string& damage = damages[i];
    if (kind_of_damage(damage) != kind_of_damage(damages[i - 1])) {
      text += "; " + damage;
      continue;
    }
    const std::size_t same = std::ranges::mismatch(damage, damages[i - 1]).in1 - damage.begin();
    const std::size_t comma = damage.rfind(", ", same);
    const std::size_t begin = comma == std::string::npos ? 0 : comma + 2;
    text += "; likewise " + damage.substr(begin, damage.find(": ", same) - begin);
  }
  return text;
}

std::uint64_t scaled_to_source(std::uint64_t count, const Sample& sample) {
  std::uint64_t bytes = 0;
  for (const std::uint64_t block : sample.blocks()) bytes += sample.source().bytes_of(block);
  const double share = static_cast<double>(bytes) / static_cast<double>(sample.source().bytes());
  return share > 0 ? static_cast<std::uint64_t>(static_cast<double>(count) / share) : count;
}

}  // namespace

void check_keys(const Sample& sample, const Job& job, Split split, Verdicts& verdicts) {
  check_image_folders(sample.source(), job, split, verdicts);
  if (!verdicts.problems.empty()) return;
  for (const auto& open : some_files(sample)) check_form(*open, job, verdicts);
  check_columns(sample.source(), job, verdicts);
}

void check_records(const Sample& sample, const Job& job, Split split, Verdicts& verdicts) {
  const RecordSource& source = sample.source();
  const std::string key = key_of(job.data, split);
  const bool has_images = std::ranges::any_of(
      source.keys(), [](const Key& wanted) { return wanted.use == Key::Use::image; });
  const std::size_t pieces = sample.blocks().size();
  const EntryWriter writer(job);
  std::vector<std::size_t> all_keys(source.keys().size());
  std::iota(all_keys.begin(), all_keys.end(), 0);
  std::vector<PieceCounts> by_piece(pieces);
  std::vector<BoxCensus> censuses = censuses_of(job, pieces);
  const bool is_whole = sample.read([&](std::size_t piece, RecordReader::Found found,
                                        const Record& record, const RecordReader& reader) {
    PieceCounts& counts = by_piece[piece];
    counts.scratch.clear();
    writer.write(found, record, reader, counts.scratch);
    EntryKind kind = kind_of_entry(counts.scratch.data());
    const std::uint64_t turn = (counts.examples * pieces) + piece;
    const bool decodes = has_images && turn % ((pieces / kImagesToDecode) + 1) == 0 &&
                         turn < std::max(pieces, kImagesToDecode);
    if (kind == EntryKind::damaged || decodes) {
      EntryReader entries(job);
      kind = entries.open(counts.scratch.data(), false);
      if (kind == EntryKind::damaged && counts.damages.size() < kDamagesToShow) {
        counts.damages.push_back(entries.damage());
      }
    }
    if (kind == EntryKind::example) {
      ++counts.examples;
      counts.rows.add(static_cast<std::uint32_t>(source.key_of_fields(record, all_keys).bits(0)));
      for (BoxCensus& census : censuses) census.note(piece, record);
    }
    counts.omitted +=
        {.missing = kind == EntryKind::missing, .damaged = kind == EntryKind::damaged};
    return counts.omitted.damaged <= job.data.max_bad_records + kDamagesToShow;
  });

  PieceCounts all;
  for (const PieceCounts& counts : by_piece) {
    all.examples += counts.examples;
    all.omitted += counts.omitted;
    verdicts.rows.add(counts.rows);
    all.damages.insert(all.damages.end(), counts.damages.begin(), counts.damages.end());
  }
  const std::string of_sample =
      fmt::format("of {} in {}{}", counted(all.examples + all.omitted.total(), "record"),
                  is_whole ? "" : "a sample of ",
                  split == Split::eval && is_held_out(job.data) ? "data.holdout" : key);
  if (all.omitted.damaged > job.data.max_bad_records) {
    all.damages.resize(std::min(all.damages.size(), kDamagesToShow));
    verdicts.problems.push_back(fmt::format(
        "{} ({} {} cannot be used, and data.max_bad_records is {})", joined_damages(all.damages),
        with_commas(all.omitted.damaged), of_sample, job.data.max_bad_records));
  } else if (all.examples == 0 && all.omitted.total() == 0 && is_whole) {
    verdicts.problems.push_back("there is no example to use: " + why_empty(source, job, split));
  } else if (all.examples == 0 && all.omitted.total() == 0) {
    verdicts.warnings.push_back("to judge by a sample, " + why_empty(source, job, split));
  } else if (all.examples == 0) {
    verdicts.problems.push_back(fmt::format(
        "there is no example to use: {} {} are skipped{}", with_commas(all.omitted.total()),
        of_sample, all.damages.empty() ? "" : ", such as " + all.damages[0]));
  } else if (all.omitted.damaged > 0) {
    verdicts.skips.push_back(fmt::format("{} {} will be skipped as damaged, such as {}",
                                         with_commas(all.omitted.damaged), of_sample,
                                         all.damages.front()));
  }
  if (all.omitted.missing > 0) {
    verdicts.skips.push_back(fmt::format("{} {} will be skipped for a missing value",
                                         with_commas(all.omitted.missing), of_sample));
  }
  const bool is_indexed = source.listing().is_indexed;
  verdicts.is_whole = is_whole;
  verdicts.is_empty =
      is_whole && all.examples == 0 && all.omitted.damaged <= job.data.max_bad_records;
  if (is_whole) verdicts.examples = all.examples;
  if (is_indexed) verdicts.examples = source.count() - all.omitted.total();
  verdicts.likely_examples = scaled_to_source(all.examples, sample);

  const OpenFiles files = some_files(sample);
  for (const BoxCensus& census : censuses) census.conclude(*files.front(), of_sample, verdicts);
  verdicts.format = files.front()->records->description();
  std::set<std::string> told;
  for (const auto& open : files) {
    open->records->verify(kVerifiedBytes / files.size());
    std::vector<std::string> warnings = open->records->warnings();
    const std::string why = open->records->why_unsplittable();
    if (split == Split::train && !why.empty() && open->file.size() > kLargeBytes && !is_whole &&
        !is_indexed && !source.is_read_in_passes()) {
      warnings.push_back(fmt::format(
          "can only be read from its start, because {}. Its records are shuffled only with those "
          "near them, and a worker that takes over reads it again up to its place",
          why));
    }
    for (const std::string& warning : warnings) {
      if (told.insert(warning).second)
        verdicts.warnings.push_back(open->file.label() + " " + warning);
    }
  }
}

}  // namespace holdfast
