#include "data/checks/leaks.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/model_schema.h"
#include "core/job/references.h"
#include "core/job/value.h"
#include "data/features/packer.h"
#include "data/record_source.h"

namespace holdfast {
namespace {

using Names = std::set<std::string>;

/// A text that is equal for every path and link that leads to one file.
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

/// For each feature, the origins of its keys, in the first file of the listing or in the feature's
/// own.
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

/// How many values one key gives an example. A sequence is taken to have two steps, since it has
/// several.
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

/// Files that are alike: for each listing that was compared, its own in the listed order.
using FileGroup = std::vector<std::vector<const ListedFile*>>;
/// Equal for files of one size that are alike.
using FileKey = std::function<std::string(const ListedFile&)>;

/// Groups the files of `listings` by size and then by `key`, which is asked only where sizes leave
/// a doubt. Each group has two files or more, and one of every listing.
std::vector<FileGroup> group_alike(const std::vector<const Listing*>& listings,
                                   const FileKey& key) {
  const auto regroup = [](const FileGroup& group, const auto& key_of_file) {
    std::map<decltype(key_of_file(ListedFile())), FileGroup> parts;
    for (std::size_t side = 0; side < group.size(); ++side) {
      for (const ListedFile* file : group[side]) {
        parts.try_emplace(key_of_file(*file), group.size()).first->second[side].push_back(file);
      }
    }
    std::vector<FileGroup> kept;
    for (FileGroup& part : parts | std::views::values) {
      const bool has_all = std::ranges::none_of(part, [](const auto& own) { return own.empty(); });
      if (has_all && (part.size() > 1 || part[0].size() > 1)) kept.push_back(std::move(part));
    }
    return kept;
  };
  FileGroup all;
  for (const Listing* listing : listings) {
    all.emplace_back();
    for (const ListedFile& file : listing->files) all.back().push_back(&file);
  }
  std::vector<FileGroup> groups;
  for (const FileGroup& sized : regroup(all, [](const ListedFile& file) { return file.bytes; })) {
    const auto has_first_path = [&](const ListedFile* file) {
      return file->path == sized[0][0]->path;
    };
    if (std::ranges::all_of(sized | std::views::join, has_first_path)) {
      groups.push_back(sized);
    } else {
      std::ranges::move(regroup(sized, key), std::back_inserter(groups));
    }
  }
  std::ranges::sort(groups, {}, [](const FileGroup& group) { return group[0][0]; });
  return groups;
}

std::string by_identity(const ListedFile& file) { return identity_of(file.path); }

bool has_several_records(const RecordFile& records) {
  if (const std::optional<std::uint64_t> count = records.count()) return *count > 1;
  const std::unique_ptr<RecordReader> reader = records.read({}, {});
  Record record;
  return reader->next(record) != RecordReader::Found::end &&
         reader->next(record) != RecordReader::Found::end;
}

/// Matches every path to a file, and copies of a file of several records. A folder of images has
/// many files of one size and may well have a picture twice, so it opens a bounded number of files.
FileKey by_records(const Files& files, const DataSpec& data) {
  constexpr std::size_t kMostOpened = 1024;
  return [&, opened = std::map<std::string, std::string>()](const ListedFile& file) mutable {
    std::string identity = identity_of(file.path);
    if (const auto known = opened.find(identity); known != opened.end()) return known->second;
    if (opened.size() >= kMostOpened) return identity;
    const OpenFile open(files, "", file.path, data);
    return opened[identity] = has_several_records(*open.records)
                                  ? std::to_string(digest_of_parts(open.file))
                                  : identity;
  };
}

/// Whether the two listings have the same contents, each as often, whatever their names and order.
bool is_whole_copy(const Files& files, const Listing& train, const Listing& eval) {
  if (train.files.size() != eval.files.size() || train.bytes() != eval.bytes()) return false;
  const auto by_content = [&](const ListedFile& file) {
    return std::to_string(digest_of_parts(DataFile(files, "", file.path)));
  };
  std::size_t pairs = 0;
  for (const FileGroup& group : group_alike({&train, &eval}, by_content)) {
    pairs += std::min(group[0].size(), group[1].size());
  }
  return pairs == train.files.size();
}

/// Whether both splits read a column or array of one file, which they list as these.
bool share_a_column(const Files& files, const Job& job, const Listing& train,
                    const ListedFile& trained, const Listing& eval, const ListedFile& scored) {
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
  const std::set<Origin> seen = origins_of(Split::train, train, trained);
  return std::ranges::any_of(origins_of(Split::eval, eval, scored), [&](const Origin& origin) {
    return origin.file == identity && seen.contains(origin);
  });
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
  for (const FileGroup& group : group_alike({&listing, &eval}, by_identity)) {
    const ListedFile& trained = *group[0][0];
    const ListedFile& scored = *group[1][0];
    if (!share_a_column(files, job, listing, trained, eval, scored)) continue;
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
  for (const FileGroup& group : group_alike({&listing, &eval}, by_records(files, job.data))) {
    // One file that both read has passed above, since they read different arrays of it.
    for (const ListedFile* trained : group[0]) {
      const auto copy = std::ranges::find_if(group[1], [&](const ListedFile* scored) {
        return by_identity(*scored) != by_identity(*trained);
      });
      if (copy == group[1].end()) continue;
      if (is_whole_copy(files, listing, eval)) return true;
      throw InputError(printable(fmt::format(
          "the model would be scored on rows that it trains on: data.eval reads {}, a copy of {}. "
          "Give it other rows, or use data.holdout",
          (*copy)->path, trained->path)));
    }
  }
  return false;
}

void refuse_repeated_files(const Files& files, const DataSpec& data, const Listing& listing) {
  const std::vector<FileGroup> groups = group_alike({&listing}, by_records(files, data));
  if (groups.empty()) return;
  const std::vector<const ListedFile*>& copies = groups.front().front();
  throw InputError(printable(
      fmt::format("data.train has one file as both {} and {}, so data.holdout would score rows "
                  "that the model trains on. Leave one out",
                  copies[0]->path, copies[1]->path)));
}

}  // namespace holdfast
