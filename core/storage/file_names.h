#pragma once

#include <string>
#include <string_view>

// The names in a model directory, apart from checkpoints. docs/model-directory.md describes them.

namespace holdfast {

inline constexpr std::string_view kResultFile = "result.json";
inline constexpr std::string_view kEventsFile = "events.jsonl";
inline constexpr std::string_view kExportFolder = "export";
inline constexpr std::string_view kBestFolder = "best";
inline constexpr std::string_view kWeightsFile = "export/model.safetensors";
inline constexpr std::string_view kModelFile = "export/model.json";
/// Where `holdfast export` writes unless it is told otherwise, and a large model's weights.
inline constexpr std::string_view kOnnxFile = "onnx/model.onnx";
inline constexpr std::string_view kOnnxDataFile = "onnx/model.onnx.data";
inline constexpr std::string_view kLogsFolder = "logs";
inline constexpr std::string_view kTensorBoardFolder = "tensorboard";
inline constexpr std::string_view kReportFile = "report.html";

inline constexpr std::string_view kControlFolder = "control";
inline constexpr std::string_view kLeasesFolder = "control/leases";
inline constexpr std::string_view kRecordsFolder = "control/records";
inline constexpr std::string_view kSlotsFolder = "control/slots";
inline constexpr std::string_view kKeyRequestsFolder = "control/key-requests";
inline constexpr std::string_view kKeyAnswersFolder = "control/key-answers";
inline constexpr std::string_view kKeyFile = "control/key";
inline constexpr std::string_view kSaltFile = "control/salt";
inline constexpr std::string_view kRecipeFile = "control/job.json";
inline constexpr std::string_view kRunFile = "control/run.json";
/// The one record of a directory in format 1.
inline constexpr std::string_view kFirstRecordFile = "control/record.json";
/// Is there if the run has failed while its chief was away.
inline constexpr std::string_view kMissedFailureFile = "control/missed-failure";
inline constexpr std::string_view kStatusFile = "control/status.json";
inline constexpr std::string_view kHistoryFile = "control/history.json";
inline constexpr std::string_view kStopFile = "control/stop";
/// The text of kStopFile. Any would do, but some emulators of buckets take no empty object.
inline constexpr std::string_view kStopText = "stop\n";

// The two files of an export.
inline constexpr std::string_view kModelName = "model.json";
inline constexpr std::string_view kWeightsName = "model.safetensors";

/// The file `name` of the export in `folder`, which may be empty.
inline std::string export_file(std::string_view folder, std::string_view name) {
  return std::string(folder) + (folder.empty() ? "" : "/") + std::string(name);
}

}  // namespace holdfast
