#include "launch/platforms/artifact_uploader.h"

#include <fmt/core.h>

#include "checkpoint/exporter.h"
#include "core/base/error.h"
#include "core/base/thread.h"
#include "core/storage/copy_file.h"
#include "core/storage/file_names.h"
#include "core/storage/model_directory.h"
#include "core/storage/outage.h"
#include "core/storage/url.h"
#include "launch/platforms/metric_report.h"
#include "launch/preflight.h"

namespace holdfast {
namespace {

constexpr Duration kCopyEvery = std::chrono::seconds(30);

void require_writable(const std::string& location) {
  try {
    const std::unique_ptr<ModelDirectory> folder = open_model_directory(location);
    folder->check_usable();
    if (is_url(location)) probe_writing(*folder);
  } catch (const Error& error) {
    pass_on_outage(error);
    throw InputError(fmt::format("the model could not be left in {}: {}", location, error.what()));
  }
}

void copy_export(const Store& from, const std::string& location) {
  try {
    const std::unique_ptr<ModelDirectory> to = open_model_directory(location);
    to->remove_leftovers();
    // Readers begin with model.json, which must not stand beside another model's weights.
    to->remove(kModelName);
    remove_onnx(*to, "");
    copy_file(from, kWeightsFile, *to, kWeightsName);
    copy_file(from, kModelFile, *to, kModelName);
  } catch (const Error& error) {
    pass_on_outage(error);
    throw Error(fmt::format("the model is in {}, but could not be copied to {}: {}",
                            from.locate(kExportFolder), location, error.what()));
  }
}

}  // namespace

ArtifactUploader::ArtifactUploader(const std::string& model_dir, Destinations destinations,
                                   Console& console)
    : model_dir_(model_dir), destinations_(std::move(destinations)), console_(console) {
  if (destinations_.model) require_writable(*destinations_.model);
  if (!destinations_.tensorboard) return;
  copier_ = start_thread("uploader", [this] { copy_now_and_then(stop_.get_future()); });
}

void ArtifactUploader::copy_now_and_then(const std::future<void>& stop) {
  while (stop.wait_for(kCopyEvery) == std::future_status::timeout) {
    try {
      copy_curves("");
    } catch (const Error&) {
      continue;  // If the error lasts, `finish` reports it.
    }
  }
}

void ArtifactUploader::stop_copying() {
  if (!copier_.joinable()) return;
  stop_.set_value();
  copier_.join();
}

void ArtifactUploader::copy_curves(const std::string& folder) {
  const std::string source =
      fmt::format("{}/{}", absolute_location(model_dir_), kTensorBoardFolder);
  for (const FileEntry& entry :
       make_files()->list(folder.empty() ? source : source + "/" + folder)) {
    const std::string name = folder.empty() ? entry.name : folder + "/" + entry.name;
    if (entry.is_folder) {
      copy_curves(name);
    } else if (!entry.name.starts_with('.') && copied_[name] != entry.size) {
      copy_file(*open_model_directory(source), name,
                *open_model_directory(*destinations_.tensorboard), name);
      copied_[name] = entry.size;
    }
  }
}

void ArtifactUploader::copy_reports() const {
  const std::unique_ptr<ModelDirectory> from = open_model_directory(model_dir_);
  const std::unique_ptr<ModelDirectory> to = open_model_directory(*destinations_.reports);
  for (const std::string_view name : {kResultFile, kReportFile}) {
    if (from->size(name)) copy_file(*from, name, *to, name);
  }
}

void ArtifactUploader::finish(int exit_status) {
  stop_copying();
  try {
    if (destinations_.reports) copy_reports();
    if (destinations_.tensorboard) copy_curves("");
  } catch (const Error& error) {
    console_.complain(
        fmt::format("warning: the job's reports were not all copied: {}", error.what()));
  }
  if (exit_status != kFinished) return;

  const std::unique_ptr<ModelDirectory> directory = open_model_directory(model_dir_);
  const std::optional<Result> result = read_result(*directory);
  // A supervisor that lost the master to another returns 0 for a failed job too.
  if (!result || result->exit_status != kFinished) return;
  const std::string export_folder =
      fmt::format("{}/{}", absolute_location(model_dir_), kExportFolder);
  if (destinations_.model && absolute_location(*destinations_.model) != export_folder) {
    copy_export(*directory, *destinations_.model);
    console_.say("copied the model to " + *destinations_.model);
  }
  report_metrics(*result, console_);
}

}  // namespace holdfast
