#include "launch/supervisor/foreign_files.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/frozen_file.h"
#include "checkpoint/initial_checkpoint.h"
#include "core/storage/file_names.h"

namespace holdfast {
namespace {

[[noreturn]] void refuse_foreign_file(const Store& store, std::string_view name) {
  throw InputError(
      fmt::format("{} is not from a job that can be resumed, and would be overwritten; move it, or "
                  "use another --model-dir",
                  store.locate(name)));
}

/// A first attempt may have died just after it had written its origin.
bool has_only_origin(const Store& store) {
  const auto is_of_origin = [](const std::string& name) {
    const std::string path = fmt::format("{}/{}", kCheckpointsFolder, name);
    return path == checkpoint_folder(0) || path == kRowsFolder || path == kFrozenFile;
  };
  const auto is_written_for_origin = [](const std::string& name) {
    return name == kManifestName || name.ends_with(kOriginShardName);
  };
  return std::ranges::all_of(store.list(kCheckpointsFolder), is_of_origin) &&
         std::ranges::all_of(store.list(checkpoint_folder(0)), is_written_for_origin) &&
         std::ranges::all_of(store.list(kRowsFolder), is_written_for_origin);
}

/// A power cut may leave a job's own file cut short, or full of zeros.
bool is_foreign(const Store& store, std::string_view name, std::string_view mark) {
  const std::string text = store.read_text(name).value_or("");
  return !mark.starts_with(text) && text.front() != '\0' && text.find(mark) == std::string::npos;
}

}  // namespace

void require_no_foreign_files(const Store& store, bool has_job) {
  if (has_job) {
    if (is_foreign(store, kReportFile, "<title>Holdfast</title>"))
      refuse_foreign_file(store, kReportFile);
    return;
  }
  if (!has_only_origin(store)) refuse_foreign_file(store, kCheckpointsFolder);
  for (const std::string_view folder : {kExportFolder, kBestFolder}) {
    if (!store.list(folder).empty()) refuse_foreign_file(store, folder);
  }
  for (const std::string_view name :
       {kResultFile, kEventsFile, kReportFile, kOnnxFile, kOnnxDataFile, kRecipeFile, kRunFile,
        kFirstRecordFile, kStatusFile, kHistoryFile}) {
    if (store.size(name)) refuse_foreign_file(store, name);
  }
  // `holdfast stop` may have been run while a first attempt was starting.
  if (is_foreign(store, kStopFile, kStopText)) refuse_foreign_file(store, kStopFile);
}

}  // namespace holdfast
