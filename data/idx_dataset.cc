#include "data/idx_dataset.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/decoder.h"
#include "data/formats/idx_format.h"
#include "data/permutation.h"
#include "data/records.h"
#include "data/watched_files.h"

namespace holdfast {
namespace {

/// A survey reads this much of each file's records to check their values...
constexpr std::uint64_t kSurveyValueBytes = 16 << 20;
/// ...and inflates this much of a gzipped one to find out whether it is whole.
constexpr std::uint64_t kSurveyInflateBytes = 512 << 20;

FileStamp stamp_of(const DataFile& file, std::string key) {
  // Checkpoints store the digest, so these may never change.
  constexpr std::uint64_t kBlockBytes = 256 << 10;
  constexpr std::uint64_t kWholeBlocks = 256;
  constexpr std::uint64_t kSampledBlocks = 64;

  const std::uint64_t blocks = (file.size() + kBlockBytes - 1) / kBlockBytes;
  const bool whole = blocks <= kWholeBlocks;
  std::vector<std::uint64_t> digests(whole ? blocks : kSampledBlocks);
  std::vector<std::byte> buffer(kBlockBytes);
  for (std::uint64_t i = 0; i < digests.size(); ++i) {
    const std::uint64_t offset =
        (whole ? i : i * (blocks - 1) / (kSampledBlocks - 1)) * kBlockBytes;
    const auto block = std::span(buffer).first(std::min(kBlockBytes, file.size() - offset));
    file.read(offset, block);
    digests[i] = hash_bytes(block);
  }
  return {.key = std::move(key),
          .path = file.path(),
          .bytes = file.size(),
          .digest = hash_bytes(std::as_bytes(std::span(digests)))};
}

/// One feature's file, opened and found to fit it. Its parts refer to each other, so it cannot
/// move.
struct FeatureFile {
  FeatureFile(const Files& files, const std::string& name, std::string path,
              const FeatureSpec& feature)
      : key(name),
        file(files, name, std::move(path)),
        reader(file),
        decoder(file, reader.header(), feature) {}

  std::string key;
  DataFile file;
  IdxReader reader;
  Decoder decoder;
};

/// In the order of the job's features.
std::deque<FeatureFile> open_files(const Files& store, const Job& job, Split split) {
  std::deque<FeatureFile> files;
  const Source& source = source_of(job.data, split);
  for (const FeatureSpec& feature : job.features) {
    const std::string key = key_of(job.data, split) + "." + feature.name;
    const FeatureFile& opened =
        files.emplace_back(store, key, source.by_feature.at(feature.name), feature);
    const std::uint64_t found = opened.reader.header().records;
    const std::uint64_t expected = files.front().reader.header().records;
    if (found != expected) {
      opened.file.refuse(fmt::format("has {}, but {} has {}", counted(found, "record"),
                                     files.front().file.label(), with_commas(expected)));
    }
  }
  return files;
}

std::uint64_t example_count(const std::deque<FeatureFile>& files) {
  return files.empty() ? 0 : files.front().reader.header().records;
}

void check_content(FeatureFile& feature) {
  constexpr std::uint64_t kChunkBytes = 256 << 10;
  const IdxHeader& header = feature.reader.header();
  const auto records_in = [&](std::uint64_t bytes) {
    return std::clamp<std::uint64_t>(bytes / header.record_bytes, 1, header.records);
  };
  const std::uint64_t to_decode = feature.decoder.can_refuse() ? records_in(kSurveyValueBytes) : 0;
  const std::uint64_t to_read =
      feature.reader.is_compressed() ? records_in(kSurveyInflateBytes) : to_decode;
  const std::uint64_t per_chunk = records_in(kChunkBytes);

  std::vector<std::byte> chunk(per_chunk * header.record_bytes);
  Column column;
  feature.decoder.prepare(column, 1, 1);
  for (std::uint64_t first = 0; first < to_read; first += per_chunk) {
    const std::uint64_t count = std::min(per_chunk, to_read - first);
    feature.reader.read(std::span(chunk).first(count * header.record_bytes));
    for (std::uint64_t i = 0; i < count && first + i < to_decode; ++i) {
      feature.decoder.decode(&chunk[i * header.record_bytes], first + i, column, 0);
    }
  }
}

/// An epoch is one order of all the records, dealt to the lanes like cards: lane `l` of `n` has
/// positions `l`, `l + n`, `l + 2n` and so on. For evaluation each has a stretch instead. A
/// cursor's `taken` counts those it has passed.
class IdxDataset final : public Dataset {
 public:
  IdxDataset(const Job& job, Split split)
      : files_(open_files(store_, job, split)),
        examples_(example_count(files_)),
        in_stretches_(split == Split::eval) {
    if (split == Split::train && job.data.shuffle) shuffle_ = RandomKey(job.seed).with("shuffle");
    records_.reserve(files_.size());
    for (FeatureFile& feature : files_) records_.emplace_back(feature.file, feature.reader);
  }

  Cursor read(const SliceRequest& request, Batch& batch) override {
    const std::uint64_t lane = index_of(request.lane);
    expect(lane < request.lanes, "a request names one of its lanes");
    const Block stretch{.index = lane, .count = request.lanes};
    const std::uint64_t first = in_stretches_ ? stretch.begin(examples_) : lane;
    const std::uint64_t stride = in_stretches_ ? 1 : request.lanes;
    const std::uint64_t length = in_stretches_
                                     ? stretch.end(examples_) - first
                                     : (examples_ + request.lanes - 1 - lane) / request.lanes;
    const std::uint64_t left = request.from.dry ? 0 : length - std::min(request.from.taken, length);
    const std::size_t count = std::min<std::uint64_t>(request.examples, left);
    const std::size_t capacity = std::min<std::uint64_t>(request.examples, examples_);

    numbers_.reserve(capacity);
    numbers_.resize(count);
    for (std::size_t row = 0; row < count; ++row) {
      numbers_[row] = first + ((request.from.taken + row) * stride);
    }
    if (shuffle_) {
      const Permutation order(examples_, shuffle_->with(request.from.epoch));
      for (std::uint64_t& number : numbers_) number = order.at(number);
    }

    batch.size = count;
    batch.columns.resize(files_.size());
    for (std::size_t i = 0; i < files_.size(); ++i) {
      files_[i].decoder.prepare(batch.columns[i], count, capacity);
      gather(records_[i], files_[i].decoder, batch.columns[i]);
    }
    return {.epoch = request.from.epoch, .taken = request.from.taken + count, .dry = count == left};
  }

  std::string waiting_for() const override { return store_.oldest(); }

 private:
  void gather(Records& records, const Decoder& decoder, Column& column) const {
    constexpr std::size_t kRowsAhead = 2;
    for (std::size_t row = 0; row < numbers_.size(); ++row) {
      if (row + kRowsAhead < numbers_.size()) records.prefetch(numbers_[row + kRowsAhead]);
      decoder.decode(records.at(numbers_[row]), numbers_[row], column, row);
    }
  }

  WatchedFiles store_;
  std::deque<FeatureFile> files_;
  std::vector<Records> records_;
  std::uint64_t examples_;
  bool in_stretches_;
  /// Nothing for the order of the files.
  std::optional<RandomKey> shuffle_;
  /// The records of the slice in hand.
  std::vector<std::uint64_t> numbers_;
};

}  // namespace

bool suits_idx_dataset(const Files& files, const Job& job, Split split) {
  const auto is_plain = [&](const FeatureSpec& feature) {
    if (feature.on_missing != OnMissing{} || !feature.from.empty()) return false;
    if (const auto* classes = std::get_if<ClassFeature>(&feature.kind)) {
      return classes->count > 0 && classes->names.empty() && classes->values.empty();
    }
    const auto* number = std::get_if<NumberFeature>(&feature.kind);
    return number != nullptr && !number->is_sequence() && number->transform == Transform::none &&
           number->normalize == Normalize::none;
  };
  const auto is_idx_file = [&](const auto& entry) {
    try {
      return is_idx(read_head(DataFile(files, "", entry.second)));
    } catch (const InputError&) {
      return false;  // Whoever reads it will say what is wrong.
    }
  };
  return !is_held_out(job.data) && job.model.loss.weight.empty() &&
         std::ranges::all_of(job.features, is_plain) &&
         std::ranges::any_of(source_of(job.data, split).by_feature, is_idx_file);
}

std::unique_ptr<Dataset> open_idx_dataset(const Job& job, Split split) {
  return std::make_unique<IdxDataset>(job, split);
}

IdxSurvey survey_idx(const Files& files, const Job& job, Split split) {
  std::deque<FeatureFile> opened = open_files(files, job, split);
  IdxSurvey survey{.examples = example_count(opened)};
  for (FeatureFile& feature : opened) {
    check_content(feature);
    if (split == Split::train) survey.stamps.push_back(stamp_of(feature.file, feature.key));
  }
  return survey;
}

}  // namespace holdfast
