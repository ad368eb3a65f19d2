#include "model/warm_start/seen_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/base/text.h"
#include "core/job/job_file.h"
#include "core/job/json_text.h"
#include "core/storage/outage.h"
#include "data/dataset.h"
#include "data/listing.h"
#include "data/patterns.h"
#include "model/model.h"
#include "model/warm_start/source.h"

namespace holdfast {
namespace {

using FileList = std::vector<ListedFile>;

FileList training_files(const Recipe& recipe) {
  if (const auto& listing = recipe.job.data.train.listing) return decode_listing(*listing).files;
  FileList files;
  for (const FileStamp& stamp : recipe.train_files)
    files.push_back({stamp.path, stamp.bytes, stamp.digest});
  return files;
}

std::string_view name_of(const ListedFile& file) {
  return std::string_view(file.path).substr(file.path.rfind('/') + 1);
}

/// ":NAME" for an array of an archive, and otherwise nothing.
std::string_view array_of(const ListedFile& file) {
  const std::string_view name = name_of(file);
  return name.substr(std::min(name.rfind(':'), name.size()));
}

/// Knows the files that a job was trained on by their content, wherever they lie now.
class TrainedFiles {
 public:
  explicit TrainedFiles(const Recipe& recipe) : listing_{.files = training_files(recipe)} {
    for (const ListedFile& file : listing_.files) by_size_.emplace(file.bytes, &file);
    // In a listing of more bytes than this, a file's digest depends on the other files.
    constexpr std::uint64_t kDigestedWhole = 64 << 20;
    has_whole_digests_ = recipe.job.data.train.listing && listing_.bytes() <= kDigestedWhole;
  }

  const FileList& listed() const { return listing_.files; }

  /// The trained file that matches `file`, which the job's `key` names. Null if there is none.
  const ListedFile* find(const ListedFile& file, const std::string& key) const {
    const auto [first, end] = by_size_.equal_range(file.bytes);
    Listing alone{.files = {file}};
    if (first != end && has_whole_digests_) digest_files(*files_, key, alone);
    const ListedFile* found = nullptr;
    for (auto entry = first; entry != end; ++entry) {
      const ListedFile& old = *entry->second;
      const bool has_content = old.digest != 0 && old.digest == alone.files.front().digest;
      const bool has_path = old.path == file.path && (old.digest == 0 || !has_whole_digests_);
      if (array_of(old) != array_of(file) || (!has_content && !has_path)) continue;
      if (name_of(old) == name_of(file)) return &old;
      found = &old;
    }
    return found;
  }

 private:
  Listing listing_;
  std::multimap<std::uint64_t, const ListedFile*> by_size_;
  bool has_whole_digests_ = false;
  std::unique_ptr<Files> files_ = make_files();
};

[[noreturn]] void refuse_seen(const std::string& path, const std::string& rest) {
  throw InputError(printable(fmt::format("init.from was trained on {}, {}", path, rest)));
}

void require_other_files(const Recipe& recipe, const TrainedFiles& trained) {
  const std::string key = key_of(recipe.job.data, Split::eval);
  const Source& source = recipe.job.data.eval;
  const FileList files = source.listing
                             ? decode_listing(*source.listing).files
                             : find_files(*make_files(), key, source, recipe.job.data).files;
  // An archive that is named whole has a part for each split.
  const auto is_seen = [&](const ListedFile& file) {
    return !file.path.ends_with(".npz") && trained.find(file, key) != nullptr;
  };
  const auto seen = std::ranges::find_if(files, is_seen);
  // Two sets of examples may well have equal files of labels.
  if (seen == files.end() || (!source.by_feature.empty() && !std::ranges::all_of(files, is_seen)))
    return;
  refuse_seen(seen->path, "so its scores there would be too good; give data.eval other files");
}

/// The keys of `data.holdout` as text; empty if the job has no holdout.
std::string holdout_of(const Job& job) {
  if (!is_held_out(job.data)) return "";
  return format_json(parse_json(to_json(job), "the job").at("data").at("holdout"));
}

/// Whether all that the source trained on comes before the job's last rows, going by bytes.
bool precedes_last_rows(const Job& source, const FileList& theirs, const Job& job,
                        const FileList& ours) {
  if (theirs.empty() || ours.size() < theirs.size()) return false;
  // Rows may have been appended to the source's last file.
  const std::size_t last = theirs.size() - 1;
  if (ours[last].bytes < theirs[last].bytes ||
      !std::ranges::equal(std::span(theirs).first(last), std::span(ours).first(last), {},
                          &ListedFile::bytes, &ListedFile::bytes)) {
    return false;
  }
  const auto trained_bytes = [](const DataSpec& data, const FileList& files) {
    const bool has_last = is_held_out(data) && data.holdout->by == Holdout::By::last;
    return static_cast<double>(Listing{.files = files}.bytes()) *
           (has_last ? 1 - data.holdout->fraction : 1);
  };
  return trained_bytes(source.data, theirs) <= trained_bytes(job.data, ours);
}

void require_same_holdout(const Recipe& recipe, const Job& source, const TrainedFiles& trained) {
  const Job& job = recipe.job;
  const FileList files = training_files(recipe);
  const std::string before = holdout_of(source);
  const bool takes_last = job.data.holdout->by == Holdout::By::last;
  if (takes_last && precedes_last_rows(source, trained.listed(), job, files)) return;
  const bool has_same_keys = before == holdout_of(job);
  const bool hashes_other_columns = job.data.holdout->by == Holdout::By::hash &&
                                    job.data.holdout->keys.empty() &&
                                    !changes_of_features(source, job).empty();
  for (const ListedFile& file : files) {
    const ListedFile* old = trained.find(file, "data.train");
    if (old == nullptr) continue;
    std::string remedy;
    if (has_same_keys && !takes_last) {
      // A row's place goes by its file's name.
      if (old->name_hash == file.name_hash && !hashes_other_columns) continue;
      remedy = hashes_other_columns ? "keep the features that it hashes, or "
                                    : fmt::format("name it like {} as before, or ", old->path);
    } else if (!has_same_keys && !before.empty()) {
      remedy = fmt::format("split it as before, with --set 'data.holdout={}', or ", before);
    }
    refuse_seen(file.path, fmt::format("and data.holdout would take some of those rows; {}give "
                                       "data.eval other files in place of the holdout",
                                       remedy));
  }
}

/// The recipe of the job that `job` started from. Nothing if there was none, or it is no longer
/// there.
std::optional<Recipe> earlier_recipe(const Job& job) {
  if (job.init.from.empty()) return std::nullopt;
  try {
    return recipe_of(open_source_of(job));
  } catch (const Error& error) {
    pass_on_outage(error);
    return std::nullopt;
  }
}

}  // namespace

void require_unseen_evaluation(const Recipe& recipe, const RowSketch& eval_rows) {
  // Years of daily jobs would take long to open, and directories that are reused may form a circle.
  constexpr int kMostSources = 32;
  const Job& job = recipe.job;
  // A `data.eval` that repeats `data.train` asks for scores on training rows.
  if (!job.data.has_eval() || job.data.eval == job.data.train || job.data.allow_leaks) return;
  std::optional<Recipe> source = recipe_of(open_source_of(job));
  for (int count = 0; source && count < kMostSources;
       ++count, source = earlier_recipe(source->job)) {
    const TrainedFiles trained(*source);
    if (is_held_out(job.data)) {
      require_same_holdout(recipe, source->job, trained);
    } else {
      require_other_files(recipe, trained);
    }
    // Files that have grown, or were sorted or saved anew, are known by their rows.
    if (!source->train_rows.overlaps(eval_rows)) continue;
    throw InputError(
        "init.from was trained on many of the rows that this job would be scored on. Give "
        "data.eval newer rows, or keep the earlier holdout: append rows to a file of the same "
        "name, or set holdout.key in both jobs");
  }
}

}  // namespace holdfast
