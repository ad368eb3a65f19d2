#include "serve/publication.h"

#include <array>

#include "checkpoint/catalogue.h"
#include "core/base/hash.h"
#include "core/job/json_text.h"
#include "core/storage/file_names.h"
#include "core/storage/unavailable.h"
#include "core/storage/url.h"
#include "model/predict/trained_model.h"
#include "report/result.h"

namespace holdfast {
namespace {

constexpr Duration kFolderPause = std::chrono::milliseconds(100);
constexpr Duration kBucketPause = std::chrono::seconds(1);
/// In a bucket, the time between looks if there is no status to go by.
constexpr Duration kLookEvery = std::chrono::seconds(5);
/// With a status, looks are only for files that someone else than the job has changed.
constexpr Duration kLookAnywayEvery = std::chrono::seconds(60);

/// Null if there is no such file. In a bucket it takes one request.
std::unique_ptr<ReadableFile> open_if_there(const Store& store, std::string_view name) {
  try {
    return store.open(name);
  } catch (const Unavailable&) {
    throw;
  } catch (const Refused&) {
    throw;
  } catch (const Error&) {
    return nullptr;
  }
}

std::uint64_t stamp_of_file(const Store& store, std::string_view name) {
  const std::unique_ptr<ReadableFile> file = open_if_there(store, name);
  if (!file) return 0;
  const std::array marks{file->size(), file->version()};
  return hash_bytes(std::as_bytes(std::span(marks))) | 1U;
}

std::string main_file_of(const Publication& publication) {
  return publication.is_checkpoint() ? checkpoint_file(publication.step.value(), kManifestName)
                                     : export_file(publication.folder, kWeightsName);
}

Publication export_in(const Store& store, std::string_view folder,
                      std::optional<Step> step = std::nullopt) {
  return {.step = step,
          .folder = std::string(folder),
          .stamp = stamp_of_file(store, export_file(folder, kWeightsName)),
          .json_stamp = stamp_of_file(store, export_file(folder, kModelName))};
}

std::optional<Publication> if_whole(Publication exported) {
  if (exported.stamp == 0 || exported.json_stamp == 0) return std::nullopt;
  return exported;
}

bool is_only_an_export(const Store& store) {
  return store.size(kModelName) && !store.size(kModelFile);
}

/// Nothing unless the job has finished.
std::optional<Step> step_of_export(const Store& store) {
  try {
    const std::optional<Result> result = read_result(store);
    if (result && result->exit_status == kFinished) return result->export_step;
    return std::nullopt;
  } catch (const Refused&) {
    throw;
  } catch (const InputError&) {
    return std::nullopt;  // The models do not need the damaged result.
  }
}

std::optional<Publication> newest_checkpoint_in(const Store& store) {
  // With checkpoint.keep = 1, all that were listed may be gone by the time that they are examined.
  constexpr int kMostLists = 3;
  for (int lists = 0; lists < kMostLists; ++lists) {
    const std::set<Step> steps = list_checkpoints(store);
    if (!steps.empty()) return checkpoint_at(store, *steps.rbegin());
    if (store.list(kCheckpointsFolder).empty()) break;
  }
  return std::nullopt;
}

}  // namespace

Publication checkpoint_at(const Store& store, Step step) {
  return {.kind = Publication::Kind::checkpoint,
          .step = step,
          .stamp = stamp_of_file(store, checkpoint_file(step, kManifestName))};
}

std::optional<Publication> newest_publication(const Store& store, std::string_view weights) {
  if (weights == "best") return if_whole(export_in(store, kBestFolder));
  if (is_only_an_export(store)) return if_whole(export_in(store, ""));
  if (const std::optional<Step> step = step_of_export(store)) {
    if (std::optional<Publication> found = if_whole(export_in(store, kExportFolder, step)))
      return found;
  }
  if (std::optional<Publication> found = newest_checkpoint_in(store)) return found;
  // Beside a job that has started over, the export is an earlier run's.
  if (store.size(kRecipeFile) && !store.size(kResultFile)) return std::nullopt;
  return if_whole(export_in(store, kExportFolder));
}

Publication named_publication(const Store& store, std::string_view weights) {
  if (weights == "best") return export_in(store, kBestFolder);
  if (weights != "final") return {};
  if (is_only_an_export(store)) return export_in(store, "");
  if (has_no_final_model(store)) return newest_checkpoint_in(store).value_or(Publication());
  return export_in(store, kExportFolder, step_of_export(store));
}

bool is_still_published(const Store& store, const Publication& publication) {
  if (publication.is_checkpoint())
    return publication.stamp != 0 && checkpoint_at(store, *publication.step) == publication;
  return publication.stamp == 0 ||
         export_in(store, publication.folder, publication.step) == publication;
}

std::chrono::system_clock::time_point time_of(const ModelDirectory& store,
                                              const Publication& publication) {
  using Clock = std::chrono::system_clock;
  const std::string name = main_file_of(publication);
  if (is_url(store.locate(""))) return Clock::now() - store.age(name).value_or(Duration());
  // A local file's version is the time at which it was written.
  const std::unique_ptr<ReadableFile> file = open_if_there(store, name);
  return file ? Clock::time_point(std::chrono::nanoseconds(file->version())) : Clock::now();
}

PublicationWatch::PublicationWatch(const Store& store, std::string_view weights)
    : store_(store), is_bucket_(is_url(store.locate(""))), heeds_status_(weights == "final") {}

Duration PublicationWatch::pause() const { return is_bucket_ ? kBucketPause : kFolderPause; }

bool PublicationWatch::may_have_changed(Instant now) {
  if (!is_bucket_) return true;
  bool is_due = now >= next_look_ || now < eager_until_;
  if (heeds_status_ && (is_due || !state_.empty())) {
    std::string state;
    Step checkpoint = 0;
    if (const std::optional<std::string> text = store_.read_text(kStatusFile)) {
      try {
        const Value status = parse_json(*text, kStatusFile);
        if (const Value* value = status.find("state")) state = value->text;
        if (const Value* value = status.find("checkpoint"))
          checkpoint = static_cast<Step>(value->number);
      } catch (const InputError&) {
        state.clear();  // As if there were none.
      }
    }
    // A job writes its last status a moment before its result.
    if (state != state_) eager_until_ = now + kLookEvery;
    is_due = is_due || state != state_ || checkpoint != checkpoint_;
    state_ = std::move(state);
    checkpoint_ = checkpoint;
  }
  if (is_due) next_look_ = now + (state_.empty() ? kLookEvery : kLookAnywayEvery);
  return is_due;
}

}  // namespace holdfast
