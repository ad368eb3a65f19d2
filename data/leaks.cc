#include "data/leaks.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/model_schema.h"
#include "core/job/value.h"
#include "data/features/packer.h"
#include "data/record_source.h"

namespace holdfast {
namespace {

using Names = std::set<std::string>;

/// The same for every path and link that leads to one file.
std::string identity_of(const std::string& path) {
  struct stat status{};
  if (!path.starts_with('/') || ::stat(path.c_str(), &status) != 0) return path;
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

/// Where a key's values are.
struct Origin {
  std::string file;
  std::string column;
  /// It is read in the rows that follow a window.
  bool is_future = false;

  auto operator<=>(const Origin&) const = default;
};

/// For each feature, those of its keys, in the first file of the listing or in the feature's own.
std::vector<std::vector<Origin>> origins_in(const Files& files, const Job& job, Split split,
                                            Listing listing) {
  if (source_of(job.data, split).by_feature.empty()) listing = {.files = {listing.files.front()}};
  Job whole = job;
  whole.data.holdout.reset();
  const RecordSource source(files, whole, split, std::move(listing));
  std::vector<Origin> all;
  for (const auto& open : source.files_of(0)) {
    const std::string file = identity_of(open->file.path());
    for (const Key& key : open->keys) {
      all.push_back({.file = file, .column = open->records->origin_of(key)});
    }
  }
  std::vector<std::vector<Origin>> origins;
  auto next = all.begin();
  for (const FeatureSpec& feature : job.features) {
    const auto end = next + std::ssize(keys_of(feature));
    for (Origin& origin : origins.emplace_back(std::exchange(next, end), end)) {
      origin.is_future = feature.rows == WindowRows::future;
    }
  }
  return origins;
}

/// The names of all that `layer` is made from.
Names ancestors_of(const ModelSpec& model, const std::string& layer) {
  Names names{layer};
  for (const LayerSpec& earlier : std::views::reverse(model.layers)) {
    if (names.contains(earlier.name)) names.insert(earlier.inputs.begin(), earlier.inputs.end());
  }
  return names;
}

/// What one key gives an example. A sequence is taken to have two steps, since it has several.
std::size_t values_per_key(const FeatureSpec& feature) {
  if (const auto* number = std::get_if<NumberFeature>(&feature.kind)) {
    return (number->is_sequence() ? 2 : 1) * step_width(*number) /
           std::max<std::size_t>(feature.from.size(), 1);
  }
  const auto* image = std::get_if<ImageFeature>(&feature.kind);
  return image != nullptr ? std::size_t{image->height} * image->width * image->channels : 1;
}

void check_loss(const Job& job, const LossSpec& loss, const Names& targets,
                const std::vector<std::vector<Origin>>& origins) {
  // An autoencoder's inputs may hold a little else, such as a label to condition it on.
  constexpr std::size_t kLeastRatio = 4;
  const auto target = std::ranges::find(job.features, loss.target, &FeatureSpec::name);
  if (target == job.features.end()) return;
  const std::vector<Origin>& own = origins[static_cast<std::size_t>(target - job.features.begin())];
  const std::set<Origin> answers(own.begin(), own.end());
  const Names inputs = ancestors_of(job.model, loss.input);

  std::size_t shown = 0;
  std::size_t others = 0;
  bool reads_only_targets = true;
  const FeatureSpec* culprit = nullptr;
  std::string column;
  for (std::size_t i = 0; i < job.features.size(); ++i) {
    const FeatureSpec& feature = job.features[i];
    if (!inputs.contains(feature.name)) continue;
    reads_only_targets &= targets.contains(feature.name);
    for (const Origin& origin : origins[i]) {
      const bool is_answer = answers.contains(origin);
      (is_answer ? shown : others) += values_per_key(feature);
      if (is_answer && (culprit == nullptr || culprit == &*target)) {
        culprit = &feature;
        column = origin.column;
      }
    }
  }
  const bool is_class = std::holds_alternative<ClassFeature>(target->kind);
  if (culprit == nullptr) {
    if (!target->on_missing.is_learnt()) return;
    throw InputError(printable(fmt::format(
        R"(features.{} is the loss's target, so filling its gaps would score made-up answers: set )"
        R"(its on_missing to "skip")",
        target->name)));
  }
  const bool is_mostly_target = !is_class && shown > 1 && others * kLeastRatio <= shown;
  const bool predicts_all_inputs = reads_only_targets && culprit == &*target && others > 0;
  if (is_mostly_target || predicts_all_inputs) return;
  throw InputError(printable(fmt::format(
      "the model would read its own target: features.{} gives it {}, which is the loss's target "
      "(features.{}). Take it out of the inputs, or if that is meant, set data.allow_leaks = true",
      culprit->name, in_quotes(column), target->name)));
}

/// Tells whether two files hold the same records.
class Twins {
 public:
  Twins(const Files& files, const DataSpec& data) : files_(files), data_(data) {}

  /// The same for every path to a file, and for its copies. It reads a bounded part of the file.
  std::string key_of(const ListedFile& file) {
    // A folder of images has many files of one size, and may well have a picture twice.
    constexpr std::size_t kMostOpened = 1024;
    if (opened_++ >= kMostOpened) return identity_of(file.path);
    const OpenFile open(files_, "", file.path, data_);
    if (!has_several_records(*open.records)) return identity_of(file.path);
    return fmt::format("{} bytes {}", file.bytes, digest_of_parts(open.file));
  }

 private:
  static bool has_several_records(const RecordFile& records) {
    if (const std::optional<std::uint64_t> count = records.count()) return *count > 1;
    const std::unique_ptr<RecordReader> reader = records.read({}, {});
    Record record;
    return reader->next(record) != RecordReader::Found::end &&
           reader->next(record) != RecordReader::Found::end;
  }

  const Files& files_;
  const DataSpec& data_;
  std::size_t opened_ = 0;
};

/// A file of `listing` that is a copy of one of `other`, with that one.
std::optional<std::pair<ListedFile, ListedFile>> find_copy(const Files& files, const DataSpec& data,
                                                           const Listing& listing,
                                                           const Listing& other) {
  std::map<std::uint64_t, std::set<std::string>> paths_by_size;
  for (const Listing* each : {&listing, &other}) {
    for (const ListedFile& file : each->files) paths_by_size[file.bytes].insert(file.path);
  }
  const auto may_have_twin = [&](const ListedFile& file) {
    return paths_by_size.at(file.bytes).size() > 1;
  };
  Twins twins(files, data);
  std::map<std::string, const ListedFile*> known;
  for (const ListedFile& file : other.files | std::views::filter(may_have_twin)) {
    const auto [twin, is_new] = known.emplace(twins.key_of(file), &file);
    if (!is_new && &listing == &other) return std::pair(*twin->second, file);
  }
  if (&listing == &other || known.empty()) return std::nullopt;
  for (const ListedFile& file : listing.files | std::views::filter(may_have_twin)) {
    const auto twin = known.find(twins.key_of(file));
    if (twin != known.end() && identity_of(file.path) != identity_of(twin->second->path)) {
      return std::pair(file, *twin->second);
    }
  }
  return std::nullopt;
}

/// The files of `listing` that `other` has too, each with its twin. Sizes are compared first,
/// since an identity takes a system call.
std::vector<std::pair<ListedFile, ListedFile>> common_files(const Listing& listing,
                                                            const Listing& other) {
  std::set<std::uint64_t> sizes;
  std::map<std::string, const ListedFile*> known;
  for (const ListedFile& file : other.files) {
    sizes.insert(file.bytes);
    known.emplace(identity_of(file.path), &file);
  }
  std::vector<std::pair<ListedFile, ListedFile>> common;
  for (const ListedFile& file : listing.files) {
    if (!sizes.contains(file.bytes)) continue;
    const auto twin = known.find(identity_of(file.path));
    if (twin != known.end()) common.emplace_back(file, *twin->second);
  }
  return common;
}

}  // namespace

void refuse_target_among_inputs(const Files& files, const Job& job, const Listing& listing) {
  const std::vector<std::vector<Origin>> origins = origins_in(files, job, Split::train, listing);
  const std::vector<LossSpec> losses = all_losses(job.model);
  Names targets;
  for (const LossSpec& loss : losses) targets.insert(loss.target);
  for (const LossSpec& loss : losses) check_loss(job, loss, targets, origins);
}

bool refuse_shared_files(const Files& files, const Job& job, const Listing& listing,
                         const Listing& eval) {
  for (const auto& [trained, scored] : common_files(listing, eval)) {
    const auto origins_of = [&](Split split, const Listing& all, const ListedFile& file) {
      const bool is_by_feature = !source_of(job.data, split).by_feature.empty();
      std::set<Origin> origins;
      for (const auto& own :
           origins_in(files, job, split, is_by_feature ? all : Listing{.files = {file}})) {
        origins.insert(own.begin(), own.end());
      }
      return origins;
    };
    const std::string identity = identity_of(trained.path);
    const std::set<Origin> seen = origins_of(Split::train, listing, trained);
    const auto is_seen = [&](const Origin& origin) {
      return origin.file == identity && seen.contains(origin);
    };
    if (std::ranges::none_of(origins_of(Split::eval, eval, scored), is_seen)) continue;

    const bool has_parts =
        OpenFile(files, "data.train", trained.path, job.data).records->has_parts();
    if (job.data.eval == job.data.train && !has_parts) return true;
    throw InputError(printable(fmt::format(
        "the model would be scored on rows that it trains on: data.eval reads {}, and so does "
        "data.train{}. {}, or use data.holdout",
        scored.path, trained.path == scored.path ? "" : ", as " + trained.path,
        has_parts ? "Give a file for each feature, and name other arrays as in FILE:ARRAY"
                  : "Leave it out of data.train")));
  }
  // Two sets of examples may well have equal files of labels.
  if (!job.data.train.by_feature.empty() || !job.data.eval.by_feature.empty()) return false;
  const auto copy = find_copy(files, job.data, listing, eval);
  if (!copy) return false;
  if (eval.files.size() == listing.files.size() && eval.bytes() == listing.bytes()) return true;
  throw InputError(printable(
      fmt::format("the model would be scored on rows that it trains on: data.eval reads {}, a copy "
                  "of {}. Give it other rows, or use data.holdout",
                  copy->second.path, copy->first.path)));
}

void refuse_repeated_files(const Files& files, const DataSpec& data, const Listing& listing) {
  const auto copy = find_copy(files, data, listing, listing);
  if (!copy) return;
  throw InputError(printable(
      fmt::format("data.train has one file as both {} and {}, so data.holdout would score rows "
                  "that the model trains on. Leave one out",
                  copy->first.path, copy->second.path)));
}

}  // namespace holdfast
