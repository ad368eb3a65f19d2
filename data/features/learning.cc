#include "data/features/learning.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "data/features/date_survey.h"
#include "data/features/gap_learner.h"
#include "data/features/number_packer.h"
#include "data/formats/encoding.h"
#include "data/limits.h"
#include "data/parallel.h"
#include "data/paths.h"

namespace holdfast {
namespace {

constexpr std::size_t kMostNames = 100'000;
// Offsets, in units of the scale.
/// Beyond this, fewer than half of a float's bits tell the values apart.
constexpr double kBlurredOffset = 0x1p12;
/// Beyond this, fractions differ only by the rounding of doubles, as 0.1 + 0.2 and 0.3 do.
constexpr double kNoiseOffset = 0x1p44;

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
  DateSurvey dates;
  /// Every class so far was the name of its file's folder.
  bool follows_folders = true;
  std::vector<double> scratch;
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
  if (lacks_statistics(feature)) return true;
  if (feature.learnt) return false;
  const auto* classes = std::get_if<ClassFeature>(&feature.kind);
  return is_calendar(feature) ||
         (classes != nullptr && classes->names.empty() && classes->values.empty());
}

/// Studies one feature, with separate notes for each piece of the sample.
class Learner {
 public:
  Learner(FeatureSpec& feature, std::size_t first_key, std::size_t pieces)
      : feature_(feature),
        number_(std::get_if<NumberFeature>(&feature.kind)),
        first_key_(first_key),
        keys_(keys_of(feature).size()),
        packer_(lacks_statistics(feature) ? make_number_packer(feature, false) : nullptr),
        pieces_(pieces) {}

  void note(std::size_t piece, const Record& record, std::string_view folder) {
    Notes& notes = pieces_[piece];
    const auto fields = std::span(record.fields).subspan(first_key_, keys_);
    if (is_calendar(feature_)) {
      return notes.dates.note(class_text(fields.front()).value_or(""));
    }
    if (number_ == nullptr) {
      std::optional<std::string> name = class_name(fields.front(), is_exact());
      if (!name || notes.names.size() > kMostNames) return;
      notes.follows_folders = notes.follows_folders && *name == class_of_folder(folder);
      notes.names.insert(std::move(*name));
      return;
    }
    std::vector<double>& values = notes.scratch;
    if (!packer_->read_prepared(fields, values)) return;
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
      all.dates.merge(notes.dates);
    }
    if (is_calendar(feature_)) {
      const DateOrders found(all.dates.conclude().names(), number_->date_order);
      feature_.learnt = {.names = found.names()};
      return;
    }
    if (number_ != nullptr) return conclude_statistics(all.moments);
    if (all.follows_folders && !all.names.empty()) {
      for (const ListedFile& file : listing.files) {
        all.names.insert(class_of_folder(folder_name(file, spec)));
      }
    }
    conclude_names({all.names.begin(), all.names.end()});
  }

  FeatureSpec& feature() const { return feature_; }
  /// After `conclude`: whether a number is so large beside its spread that floats blur it. Values
  /// that were read as floats only raise the suspicion.
  bool needs_doubles() const { return needs_doubles_; }

 private:
  bool is_exact() const { return std::get<ClassFeature>(feature_.kind).exact_spelling; }
  std::string class_of_folder(std::string_view folder) const {
    return is_exact() ? std::string(folder) : canonical_spelling(folder);
  }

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
    const auto rounded = [&](double value) -> double {
      return learnt.in_doubles ? value : static_cast<float>(value);
    };
    for (const Moments& seen : places) {
      const double offset = is_standard ? seen.mean : seen.least;
      const double range = seen.most - seen.least;
      const double scale = is_standard ? std::sqrt(seen.squares / seen.count) : range;
      const bool is_blurred = std::abs(offset) > scale * kBlurredOffset;
      const bool is_constant = !std::isnormal(static_cast<float>(scale)) ||
                               (std::abs(offset) > scale * kNoiseOffset && range < 1);
      needs_doubles_ |= seen.count > 0 && is_blurred && !(learnt.in_doubles && is_constant);
      learnt.offsets.push_back(seen.count > 0 ? rounded(offset) : 0);
      learnt.scales.push_back(is_constant ? 1 : rounded(scale));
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
  /// Null unless it learns statistics.
  std::unique_ptr<NumberPacker> packer_;
  bool needs_doubles_ = false;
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

/// Fills come first, since the statistics are of the filled values. `read` passes each record to
/// its argument.
void learn_fills(const std::function<void(const Note&)>& read, std::size_t pieces, Job& job) {
  auto learners = learners_of<GapLearner>(job, wants_fills, pieces);
  if (learners.empty()) return;
  read([&](std::size_t piece, const Record& record) {
    for (GapLearner& learner : learners) learner.note(piece, record);
  });
  for (GapLearner& learner : learners) learner.conclude();
}

/// Reads the sample again for the numbers that floats may have blurred. Those that turn out to be
/// constant stay in floats, which are faster.
void relearn_in_doubles(const std::function<void(const Note&)>& read, std::size_t pieces,
                        std::span<const Learner> concluded, Job& job) {
  std::vector<std::optional<Learnt>> in_floats;
  for (const Learner& learner : concluded) {
    if (!learner.needs_doubles()) continue;
    in_floats.push_back(std::exchange(learner.feature().learnt, Learnt{.in_doubles = true}));
  }
  if (in_floats.empty()) return;
  learn_fills(read, pieces, job);
  auto learners = learners_of<Learner>(job, lacks_statistics, pieces);
  read([&](std::size_t piece, const Record& record) {
    for (Learner& learner : learners) learner.note(piece, record, "");
  });
  for (std::size_t i = 0; i < learners.size(); ++i) {
    learners[i].conclude({}, {});
    if (!learners[i].needs_doubles()) learners[i].feature().learnt = std::move(in_floats[i]);
  }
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
  const std::optional<WindowSpec>& window = job.data.window;
  if (window && !window->order_by.empty() && !window->learnt) return true;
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
  relearn_in_doubles(read, pieces, learners, job);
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
  relearn_in_doubles(read, 1, learners, job);
}

}  // namespace holdfast
