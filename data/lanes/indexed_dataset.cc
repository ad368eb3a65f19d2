#include "data/lanes/indexed_dataset.h"

#include <algorithm>
#include <array>

#include "core/base/error.h"
#include "data/lanes/lane_order.h"
#include "data/lanes/slice_builder.h"
#include "data/record_source.h"
#include "data/watched_files.h"

namespace holdfast {
namespace {

class IndexedDataset final : public Dataset {
 public:
  IndexedDataset(Job job, Split split, std::unique_ptr<IndexedEntries> entries)
      : job_(std::move(job)),
        split_(split),
        entries_(std::move(entries)),
        builder_(job_, split, /*defers=*/false) {}

  Cursor read(const SliceRequest& request, Batch& batch) override {
    builder_.begin(request, batch);
    Cursor at = request.from;
    if (at.dry) return at;
    builder_.reserve(batch, std::min<std::uint64_t>(request.examples, entries_->size()));
    const LaneOrder order(entries_->size(),
                          {.index = index_of(request.lane), .count = request.lanes},
                          ordering(request));

    // Shuffled entries miss the cache, so the next few are fetched while one is decoded.
    std::array<std::uint64_t, 3> numbers{};
    for (std::uint64_t fetched = at.taken; at.taken < order.length(); ++at.taken) {
      for (; fetched < std::min(at.taken + numbers.size(), order.length()); ++fetched) {
        entries_->prefetch(numbers[fetched % numbers.size()] = order.at(fetched));
      }
      const std::uint64_t number = numbers[at.taken % numbers.size()];
      // A full batch still passes omissions, since the lane is dry if no example follows them.
      if (batch.size == request.examples && !entries_->may_be_omitted(number)) return at;
      entries_->write(number, entry_);
      if (!builder_.add(request, entry_.data(), /*will_last=*/false, batch)) return at;
    }
    at.dry = true;
    return at;
  }

  std::string waiting_for() const override { return entries_->waiting_for(); }

 private:
  Ordering ordering(const SliceRequest& request) const {
    Ordering ordering{.is_contiguous = split_ == Split::eval};
    if (split_ == Split::train && job_.data.shuffle) {
      ordering.shuffle = RandomKey(job_.seed).with("shuffle").with(request.from.epoch);
    }
    if (split_ == Split::eval && request.lanes > 1 && samples_evaluation(job_, entries_->size())) {
      ordering.shuffle = kEvaluationOrder;
    }
    return ordering;
  }

  Job job_;
  Split split_;
  std::unique_ptr<IndexedEntries> entries_;
  SliceBuilder builder_;
  Words entry_;
};

class IndexedRecords final : public IndexedEntries {
 public:
  IndexedRecords(Job job, Split split, Listing listing)
      : job_(std::move(job)),
        checked_(files_, known_contents(listing)),
        source_(checked_, job_, split, std::move(listing)),
        writer_(job_),
        reader_(source_.read_seeking()),
        size_(source_.count()) {}

  std::uint64_t size() const override { return size_; }
  void write(std::uint64_t number, Words& entry) override {
    reader_->seek(number);
    const RecordReader::Found found = reader_->next(record_);
    entry.clear();
    writer_.write(found, record_, *reader_, entry);
  }
  bool may_be_omitted(std::uint64_t /*number*/) const override {
    return job_.data.max_bad_records > 0;
  }
  void prefetch(std::uint64_t number) const override { reader_->prefetch(number); }
  std::string waiting_for() const override { return files_.oldest(); }

 private:
  Job job_;
  WatchedFiles files_;
  CheckedFiles checked_;
  RecordSource source_;
  EntryWriter writer_;
  std::unique_ptr<SeekingReader> reader_;
  std::uint64_t size_;
  Record record_;
};

bool is_plain_feature(const Job& job, const FeatureSpec& feature) {
  if (feature.on_missing != OnMissing{} || !feature.from.empty()) return false;
  if (needs_probabilities(job, feature)) return false;
  if (const auto* classes = std::get_if<ClassFeature>(&feature.kind)) {
    return classes->count > 0 && classes->names.empty() && classes->values.empty();
  }
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  return number != nullptr && !number->is_sequence() && number->calendar.empty() &&
         number->transform == Transform::none && number->normalize == Normalize::none;
}

}  // namespace

std::unique_ptr<Dataset> open_indexed_dataset(const Job& job, Split split,
                                              std::unique_ptr<IndexedEntries> entries) {
  return std::make_unique<IndexedDataset>(job, split, std::move(entries));
}

std::unique_ptr<IndexedEntries> index_records(const Job& job, Split split, Listing listing) {
  return std::make_unique<IndexedRecords>(job, split, std::move(listing));
}

bool can_be_indexed(const Files& files, const Job& job, Split split) {
  const auto is_plain = [&](const FeatureSpec& feature) { return is_plain_feature(job, feature); };
  const auto can_seek = [&](const auto& entry) {
    try {
      const std::string key = key_of(job.data, split) + "." + entry.first;
      return OpenFile(files, key, entry.second, job.data).records->can_seek();
    } catch (const InputError&) {
      return false;  // Whoever reads it will say what is wrong.
    }
  };
  const auto& paths = source_of(job.data, split).by_feature;
  return !paths.empty() && !is_held_out(job.data) && job.model.loss.weight.empty() &&
         std::ranges::all_of(job.features, is_plain) && std::ranges::all_of(paths, can_seek);
}

}  // namespace holdfast
