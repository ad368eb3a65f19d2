#include "data/lanes/idx_dataset.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <set>

#include "core/base/error.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "data/features/decoder.h"
#include "data/features/probability_packer.h"
#include "data/formats/idx_format.h"
#include "data/lanes/damage_allowance.h"
#include "data/lanes/permutation.h"
#include "data/lanes/records.h"
#include "data/limits.h"
#include "data/listing.h"
#include "data/watched_files.h"

namespace holdfast {
namespace {

/// A survey reads this much of each file's records to check their values...
constexpr std::uint64_t kSurveyValueBytes = 16 << 20;
/// ...and inflates this much of a gzipped one to find out whether it is whole.
constexpr std::uint64_t kSurveyInflateBytes = 512 << 20;

bool is_digested_whole(std::uint64_t bytes, const DataSpec& data) {
  return bytes <= (data.sampling == Sampling::fair ? kMostDigestedBytes : kQuicklyDigestedBytes);
}

std::uint64_t digest_of(const DataFile& file, bool whole) {
  // Checkpoints store the digest, so these may never change.
  constexpr std::uint64_t kBlockBytes = 256 << 10;
  constexpr std::uint64_t kSampledBlocks = 64;

  const std::uint64_t blocks = (file.size() + kBlockBytes - 1) / kBlockBytes;
  std::vector<std::uint64_t> digests(whole ? blocks : kSampledBlocks);
  std::vector<std::byte> buffer(kBlockBytes);
  for (std::uint64_t i = 0; i < digests.size(); ++i) {
    const std::uint64_t offset =
        (whole ? i : i * (blocks - 1) / (kSampledBlocks - 1)) * kBlockBytes;
    const auto block = std::span(buffer).first(std::min(kBlockBytes, file.size() - offset));
    file.read(offset, block);
    digests[i] = hash_bytes(block);
  }
  return hash_bytes(std::as_bytes(std::span(digests)));
}

FileStamp stamp_of(const DataFile& file, std::string key, const DataSpec& data) {
  return {.key = std::move(key),
          .path = file.path(),
          .bytes = file.size(),
          .digest = digest_of(file, is_digested_whole(file.size(), data))};
}

KnownContents contents_of(std::span<const FileStamp> stamps, const DataSpec& data) {
  KnownContents contents;
  for (const FileStamp& stamp : stamps) {
    const bool is_whole = is_digested_whole(stamp.bytes, data);
    contents[stamp.path] = {
        .bytes = stamp.bytes,
        .digest = stamp.digest,
        .is_whole = is_whole,
        .digest_of = [is_whole](const DataFile& file) { return digest_of(file, is_whole); }};
  }
  return contents;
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

struct Damages {
  std::set<std::uint64_t> records;
  std::string first;
};

/// Throws InputError once `damages` has more than the job allows.
void check_content(FeatureFile& feature, const DataSpec& data, Damages& damages) {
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
      auto damage = feature.decoder.decode(&chunk[i * header.record_bytes], first + i, column, 0);
      if (!damage) continue;
      if (damages.records.empty()) damages.first = *damage;
      damages.records.insert(first + i);
      if (damages.records.size() > data.max_bad_records) {
        throw InputError(too_much_damage(data, *damage));
      }
    }
  }
}

/// An epoch is one order of all the records, dealt to the lanes like cards: lane `l` of `n` has
/// positions `l`, `l + n`, `l + 2n` and so on. For evaluation each has a stretch instead. A
/// cursor's `taken` counts those it has passed.
class IdxDataset final : public Dataset {
 public:
  IdxDataset(const Job& job, Split split, std::span<const FileStamp> train_files)
      : data_(job.data),
        allowance_(data_, split),
        checked_(store_, split == Split::train ? contents_of(train_files, data_) : KnownContents()),
        files_(open_files(checked_, job, split)),
        examples_(example_count(files_)),
        in_stretches_(split == Split::eval),
        is_sampled_(split == Split::eval && samples_evaluation(job, examples_)) {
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
    std::optional<Permutation> order;
    if (shuffle_) order.emplace(examples_, shuffle_->with(request.from.epoch));
    if (is_sampled_ && request.lanes > 1) order.emplace(examples_, kEvaluationOrder);
    const auto number_at = [&](std::uint64_t taken) {
      const std::uint64_t place = first + (taken * stride);
      return order ? order->at(place) : place;
    };

    // A spare row takes the record after the last, to see whether the lane has another example.
    const std::size_t room = std::min<std::uint64_t>(request.examples, examples_) + 1;
    const bool looks_ahead = data_.max_bad_records > 0;
    batch.size = 0;
    batch.omitted = {};
    batch.gaps.clear();
    batch.damage.clear();
    size_columns(batch, room, room);
    allowance_.begin(request);
    std::uint64_t taken = request.from.taken;
    for (; !request.from.dry && taken < length; ++taken) {
      if (batch.size == request.examples && !looks_ahead) break;
      if (taken + kRowsAhead < length) prefetch(number_at(taken + kRowsAhead));
      if (std::optional<std::string> damage = decode(number_at(taken), batch)) {
        allowance_.skip(request, std::move(*damage), batch);
      } else if (batch.size < request.examples) {
        ++batch.size;
      } else {
        break;
      }
    }
    size_columns(batch, batch.size, room);
    return {
        .epoch = request.from.epoch, .taken = taken, .dry = request.from.dry || taken >= length};
  }

  std::string waiting_for() const override { return store_.oldest(); }

 private:
  static constexpr std::size_t kRowsAhead = 2;

  void size_columns(Batch& batch, std::size_t rows, std::size_t room) const {
    batch.columns.resize(files_.size());
    for (std::size_t i = 0; i < files_.size(); ++i) {
      files_[i].decoder.prepare(batch.columns[i], rows, room);
    }
  }

  void prefetch(std::uint64_t number) const {
    for (const Records& records : records_) records.prefetch(number);
  }

  /// Into the row after the batch's last. Returns what is wrong with the record.
  std::optional<std::string> decode(std::uint64_t number, Batch& batch) {
    for (std::size_t i = 0; i < files_.size(); ++i) {
      auto damage =
          files_[i].decoder.decode(records_[i].at(number), number, batch.columns[i], batch.size);
      if (damage) return damage;
    }
    return std::nullopt;
  }

  DataSpec data_;
  DamageAllowance allowance_;
  WatchedFiles store_;
  CheckedFiles checked_;
  std::deque<FeatureFile> files_;
  std::vector<Records> records_;
  std::uint64_t examples_;
  bool in_stretches_;
  bool is_sampled_;
  /// Nothing for the order of the files.
  std::optional<RandomKey> shuffle_;
};

}  // namespace

bool suits_idx_dataset(const Files& files, const Job& job, Split split) {
  const auto is_plain = [&](const FeatureSpec& feature) {
    if (feature.on_missing != OnMissing{} || !feature.from.empty()) return false;
    if (needs_probabilities(job, feature)) return false;
    if (const auto* classes = std::get_if<ClassFeature>(&feature.kind)) {
      return classes->count > 0 && classes->names.empty() && classes->values.empty();
    }
    const auto* number = std::get_if<NumberFeature>(&feature.kind);
    return number != nullptr && !number->is_sequence() && number->calendar.empty() &&
           number->transform == Transform::none && number->normalize == Normalize::none;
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

std::unique_ptr<Dataset> open_idx_dataset(const Job& job, Split split,
                                          std::span<const FileStamp> train_files) {
  return std::make_unique<IdxDataset>(job, split, train_files);
}

IdxSurvey survey_idx(const Files& files, const Job& job, Split split) {
  std::deque<FeatureFile> opened = open_files(files, job, split);
  IdxSurvey survey{.examples = example_count(opened)};
  Damages damages;
  for (FeatureFile& feature : opened) {
    check_content(feature, job.data, damages);
    if (split == Split::train)
      survey.stamps.push_back(stamp_of(feature.file, feature.key, job.data));
  }
  if (damages.records.empty()) return survey;
  survey.examples -= damages.records.size();
  if (survey.examples == 0) throw InputError("there is no example to use: " + damages.first);
  survey.warnings.push_back(fmt::format("{} of {} will be skipped as damaged, such as {}",
                                        counted(damages.records.size(), "record"),
                                        key_of(job.data, split), damages.first));
  return survey;
}

}  // namespace holdfast
