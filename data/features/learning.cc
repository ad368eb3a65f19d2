#include "data/features/learning.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "data/features/dates.h"
#include "data/features/gap_learner.h"
#include "data/features/packer.h"
#include "data/formats/encoding.h"
#include "data/limits.h"
#include "data/parallel.h"
#include "data/paths.h"

namespace holdfast {
namespace {

constexpr std::size_t kMostNames = 100'000;

/// Welford's running mean and squared deviations, and the extremes.
struct Moments {
  void add(double value) { merge({.count = 1, .mean = value, .least = value, .most = value}); }

  void merge(const Moments& other) {
    if (other.count == 0) return;
    const double step = other.mean - mean;
    const double share = other.count / (count + other.count);
    squares += other.squares + (step * step * count * share);
    mean += step * share;
    count += other.count;
    least = std::min(least, other.least);
    most = std::max(most, other.most);
  }

  double count = 0;
  double mean = 0;
  double squares = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
};

/// What has been seen of one feature.
struct Notes {
  std::vector<Moments> moments;
  std::set<std::string> names;
  DateOrders date_orders;
  /// Every class so far was the name of its file's folder.
  bool follows_folders = true;
  Words scratch;
};

std::string folder_name(const ListedFile& file, const FolderSpec& spec) {
  std::string scratch;
  return std::string(composed(class_folder_of(file, spec), scratch));
}

bool is_numeral(const std::string& name) { return parse_real(name).has_value(); }

std::string some_of(std::span<const std::string> names) {
  constexpr std::size_t kShown = 8;
  return fmt::format("{}{}", fmt::join(names.first(std::min(names.size(), kShown)), ", "),
                     names.size() > kShown ? ", ..." : "");
}

bool wants_fills(const FeatureSpec& feature) {
  return feature.on_missing.is_learnt() && (!feature.learnt || feature.learnt->fills.empty());
}

bool wants_learning(const FeatureSpec& feature) {
  // Fills come first, since the statistics are of the filled values.
  const bool has_only_fills =
      feature.learnt && !feature.learnt->fills.empty() && feature.learnt->scales.empty();
  if (feature.learnt && !has_only_fills) return false;
  if (is_calendar(feature)) return true;
  if (const auto* classes = std::get_if<ClassFeature>(&feature.kind)) {
    return classes->names.empty() && classes->values.empty();
  }
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  return number != nullptr && number->normalize != Normalize::none;
}

/// Studies one feature, with separate notes for each piece of the sample.
class Learner {
 public:
  Learner(FeatureSpec& feature, std::size_t first_key, std::size_t pieces)
      : feature_(feature),
        number_(std::get_if<NumberFeature>(&feature.kind)),
        first_key_(first_key),
        keys_(keys_of(feature).size()),
        packer_(make_packer(feature, false)),
        pieces_(pieces) {}

  void note(std::size_t piece, const Record& record, std::string_view folder) {
    Notes& notes = pieces_[piece];
    const auto fields = std::span(record.fields).subspan(first_key_, keys_);
    if (is_calendar(feature_)) {
      return notes.date_orders.narrow(class_text(fields.front()).value_or(""));
    }
    if (number_ == nullptr) {
      std::optional<std::string> name = class_text(fields.front());
      if (!name || notes.names.size() > kMostNames) return;
      notes.follows_folders &= *name == folder;
      notes.names.insert(std::move(*name));
      return;
    }
    notes.scratch.clear();
    if (packer_->pack(fields, notes.scratch)) return;
    const auto values = std::span(notes.scratch).subspan(number_->is_sequence() ? 1 : 0);
    notes.moments.resize(last_extent(*number_));
    for (std::size_t i = 0; i < values.size(); ++i) {
      notes.moments[i % notes.moments.size()].add(values[i]);
    }
  }

  /// Whether it is a class whose rarer names a sample may have missed.
  bool may_lack_names() const {
    if (number_ != nullptr) return false;
    const std::vector<std::string> names = names_so_far();
    const std::uint32_t count = std::get<ClassFeature>(feature_.kind).count;
    if (!names.empty() && std::ranges::all_of(pieces_, &Notes::follows_folders)) return false;
    return names.size() < (count > 0 ? count : kMostNames) && !are_classes_themselves(names);
  }

  [[noreturn]] void ask_for_names() const {
    throw InputError(
        printable(fmt::format("features.{} needs its names, since data.train is too large to be "
                              "searched for rare classes before step 1. A sample has {}",
                              feature_.name, some_of(names_so_far()))));
  }

  void conclude(const Listing& listing, const FolderSpec& spec) {
    Notes all{.moments = std::vector<Moments>(number_ != nullptr ? last_extent(*number_) : 0)};
    for (Notes& notes : pieces_) {
      for (std::size_t i = 0; i < notes.moments.size(); ++i) all.moments[i].merge(notes.moments[i]);
      all.names.merge(notes.names);
      all.follows_folders &= notes.follows_folders;
      all.date_orders.narrow(notes.date_orders);
    }
    if (is_calendar(feature_)) {
      feature_.learnt = {.names = all.date_orders.names()};
      return;
    }
    if (number_ != nullptr) return conclude_statistics(all.moments);
    if (all.follows_folders && !all.names.empty()) {
      for (const ListedFile& file : listing.files) all.names.insert(folder_name(file, spec));
    }
    conclude_names({all.names.begin(), all.names.end()});
  }

 private:
  std::vector<std::string> names_so_far() const {
    std::set<std::string> names;
    for (const Notes& notes : pieces_) names.insert(notes.names.begin(), notes.names.end());
    return {names.begin(), names.end()};
  }

  /// With a count, numbers are not names.
  bool are_classes_themselves(const std::vector<std::string>& names) const {
    return std::get<ClassFeature>(feature_.kind).count > 0 &&
           (names.empty() || std::ranges::any_of(names, is_numeral));
  }

  /// With no value to go by the statistics change nothing, and checking the sample will say why.
  void conclude_statistics(const std::vector<Moments>& places) {
    const bool is_standard = number_->normalize == Normalize::standard;
    Learnt& learnt = feature_.learnt ? *feature_.learnt : feature_.learnt.emplace();
    for (const Moments& seen : places) {
      const double offset = is_standard ? seen.mean : seen.least;
      const auto scale = static_cast<float>(is_standard ? std::sqrt(seen.squares / seen.count)
                                                        : seen.most - seen.least);
      learnt.offsets.push_back(seen.count > 0 ? static_cast<float>(offset) : 0.0F);
      learnt.scales.push_back(std::isnormal(scale) ? scale : 1.0F);
    }
  }

  void conclude_names(std::vector<std::string> names) {
    const std::uint32_t count = std::get<ClassFeature>(feature_.kind).count;
    if (are_classes_themselves(names)) return;
    if (std::ranges::all_of(names, is_numeral)) {
      std::ranges::sort(names, {},
                        [](const std::string& name) { return std::pair(parse_real(name), name); });
    }
    if (names.size() > (count > 0 ? count : kMostNames) || (count == 0 && names.size() < 2)) {
      throw InputError(printable(fmt::format(
          "features.{} has {} in data.train ({}), {}", feature_.name,
          counted(names.size(), "distinct value"), some_of(names),
          count > 0 ? fmt::format("but its count is {}", count) : "so give its count or names")));
    }
    feature_.learnt = {.names = std::move(names)};
  }

  FeatureSpec& feature_;
  /// Null for a class.
  const NumberFeature* number_;
  std::size_t first_key_;
  std::size_t keys_;
  std::unique_ptr<Packer> packer_;
  std::vector<Notes> pieces_;
};

template <class Kind>
std::vector<Kind> learners_of(Job& job, bool (*wants)(const FeatureSpec&), std::size_t pieces) {
  std::vector<Kind> learners;
  std::size_t keys = 0;
  for (FeatureSpec& feature : job.features) {
    if (wants(feature)) learners.emplace_back(feature, keys, pieces);
    keys += keys_of(feature).size();
  }
  return learners;
}

using Note = std::function<void(std::size_t piece, const Record&)>;

/// `read` passes each record to its argument.
void learn_fills(const std::function<void(const Note&)>& read, std::size_t pieces, Job& job) {
  auto learners = learners_of<GapLearner>(job, wants_fills, pieces);
  if (learners.empty()) return;
  read([&](std::size_t piece, const Record& record) {
    for (GapLearner& learner : learners) learner.note(piece, record);
  });
  for (GapLearner& learner : learners) learner.conclude();
}

/// Shows the learners every row. Those of the holdout count too, or a class that only it has could
/// not be scored.
void search_for_names(const Files& files, const Listing& listing, Job job, std::size_t pieces,
                      std::span<Learner* const> learners) {
  // Opening a file takes about as long as reading so much.
  constexpr std::uint64_t kOpeningBytes = 8 << 10;
  if (listing.bytes() + (listing.files.size() * kOpeningBytes) > kMostSearchedBytes) {
    learners.front()->ask_for_names();
  }
  job.data.holdout.reset();
  const RecordSource source(files, job, Split::train, listing);
  for_each_index(pieces, readers_for(listing.files.front().path), [&](std::size_t piece) {
    const Block stretch{.index = piece, .count = pieces};
    for (auto block = stretch.begin(source.blocks()); block < stretch.end(source.blocks());
         ++block) {
      const std::unique_ptr<RecordReader> reader = source.read(block);
      Record record;
      for (RecordReader::Found found{};
           (found = reader->next(record)) != RecordReader::Found::end;) {
        if (found != RecordReader::Found::record) continue;
        for (Learner* learner : learners) learner->note(piece, record, "");
      }
    }
  });
}

}  // namespace

bool has_more_to_learn(const Job& job) {
  return std::ranges::any_of(job.features, wants_learning) ||
         std::ranges::any_of(job.features, wants_fills);
}

void learn(const Files& files, const Listing& listing, RandomKey key, Job& job) {
  const bool is_fair = job.data.sampling == Sampling::fair;
  const bool wants_statistics = std::ranges::any_of(job.features, [](const FeatureSpec& feature) {
    return std::holds_alternative<NumberFeature>(feature.kind) &&
           (wants_learning(feature) || wants_fills(feature));
  });
  const RecordSource source(files, job, Split::train, listing);
  const Sample sample(source, key, is_fair && wants_statistics ? kMostRereadBytes : 0);
  const std::size_t pieces = sample.blocks().size();
  const auto read = [&](const Note& note) {
    return sample.read([&](std::size_t piece, RecordReader::Found found, const Record& record,
                           const RecordReader& /*reader*/) {
      if (found == RecordReader::Found::record) note(piece, record);
      return true;
    });
  };
  learn_fills(read, pieces, job);

  auto learners = learners_of<Learner>(job, wants_learning, pieces);
  if (learners.empty()) return;
  std::vector<std::string> folders;
  folders.reserve(pieces);
  for (const std::uint64_t block : sample.blocks()) {
    folders.push_back(folder_name(source.file_of(block), job.data.folders));
  }
  const bool is_whole = read([&](std::size_t piece, const Record& record) {
    for (Learner& learner : learners) learner.note(piece, record, folders[piece]);
  });
  std::vector<Learner*> unsure;
  for (Learner& learner : learners) {
    if (is_fair && (!is_whole || is_held_out(job.data)) && learner.may_lack_names()) {
      unsure.push_back(&learner);
    }
  }
  if (!unsure.empty()) search_for_names(files, listing, job, pieces, unsure);
  for (Learner& learner : learners) learner.conclude(listing, job.data.folders);
}

void learn(std::size_t count, const std::function<void(std::size_t number, Record&)>& get,
           Job& job) {
  const auto read = [&](const Note& note) {
    Record record;
    for (std::size_t number = 0; number < count; ++number) {
      get(number, record);
      note(0, record);
    }
  };
  learn_fills(read, 1, job);

  auto learners = learners_of<Learner>(job, wants_learning, 1);
  if (learners.empty()) return;
  read([&](std::size_t piece, const Record& record) {
    for (Learner& learner : learners) learner.note(piece, record, "");
  });
  for (Learner& learner : learners) learner.conclude({}, {});
}

}  // namespace holdfast
