#include "data/learning.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "data/dates.h"
#include "data/formats/encoding.h"
#include "data/packer.h"
#include "job/features.h"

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

std::string folder_of(std::string_view path) {
  path = path.substr(0, path.rfind('/'));
  std::string scratch;
  return std::string(composed(path.substr(path.rfind('/') + 1), scratch));
}

bool wants_learning(const FeatureSpec& feature) {
  if (feature.learnt) return false;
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

  void conclude(const Listing& listing) {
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
      for (const ListedFile& file : listing.files) all.names.insert(folder_of(file.path));
    }
    conclude_names({all.names.begin(), all.names.end()});
  }

 private:
  /// With no value to go by they change nothing, and checking the sample will say why.
  void conclude_statistics(const std::vector<Moments>& places) {
    const bool is_standard = number_->normalize == Normalize::standard;
    Learnt& learnt = feature_.learnt.emplace();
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
    const auto is_number = [](const std::string& name) { return parse_real(name).has_value(); };
    // With a count, numbers are the classes themselves.
    if (count > 0 && (names.empty() || std::ranges::any_of(names, is_number))) return;
    if (std::ranges::all_of(names, is_number)) {
      std::ranges::sort(names, {},
                        [](const std::string& name) { return std::pair(parse_real(name), name); });
    }
    if (names.size() > (count > 0 ? count : kMostNames) || (count == 0 && names.size() < 2)) {
      constexpr std::size_t kShown = 8;
      const auto shown = std::span(names).first(std::min(names.size(), kShown));
      throw InputError(printable(fmt::format(
          "features.{} has {} in a sample of data.train ({}{}), {}", feature_.name,
          counted(names.size(), "distinct value"), fmt::join(shown, ", "),
          names.size() > kShown ? ", ..." : "",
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

std::vector<Learner> learners_of(Job& job, std::size_t pieces) {
  std::vector<Learner> learners;
  std::size_t keys = 0;
  for (FeatureSpec& feature : job.features) {
    if (wants_learning(feature)) learners.emplace_back(feature, keys, pieces);
    keys += keys_of(feature).size();
  }
  return learners;
}

}  // namespace

bool has_more_to_learn(const Job& job) { return std::ranges::any_of(job.features, wants_learning); }

void learn(const Sample& sample, Job& job) {
  std::vector<Learner> learners = learners_of(job, sample.blocks().size());
  std::vector<std::string> folders;
  folders.reserve(sample.blocks().size());
  for (const std::uint64_t block : sample.blocks()) {
    folders.push_back(folder_of(sample.source().file_of(block).path));
  }
  sample.read([&](std::size_t piece, RecordReader::Found found, const Record& record,
                  const RecordReader& /*reader*/) {
    if (found != RecordReader::Found::record) return true;
    for (Learner& learner : learners) learner.note(piece, record, folders[piece]);
    return true;
  });
  for (Learner& learner : learners) learner.conclude(sample.source().listing());
}

void learn(std::size_t count, const std::function<void(std::size_t number, Record&)>& get,
           Job& job) {
  std::vector<Learner> learners = learners_of(job, 1);
  Record record;
  for (std::size_t number = 0; number < count && !learners.empty(); ++number) {
    get(number, record);
    for (Learner& learner : learners) learner.note(0, record, "");
  }
  for (Learner& learner : learners) learner.conclude({});
}

}  // namespace holdfast
