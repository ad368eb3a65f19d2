#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/chaos/schedule.h"
#include "cli/command_output.h"
#include "launch/train.h"

// Each command prints what it has to say and returns the exit status. It throws InputError for
// kBadInput, and anything else for kFailed. `train` and `serve` take no CommandOutput: what they
// print is a log, whose loss must not end them.

namespace holdfast {

/// What Python's `holdfast.train` asks of the command.
struct TrainCaller {
  /// A descriptor for a TrainReport, which takes the place of a failure's last line.
  std::optional<int> report_to;
  /// The output goes to a notebook, which can show a bar although it is no terminal.
  bool draws_bar = false;
};

int train_command(TrainOptions options, const std::optional<std::filesystem::path>& hostfile,
                  const TrainCaller& caller);

int check_command(const std::filesystem::path& job_file, std::span<const std::string> overrides,
                  const std::optional<std::string>& model_dir, CommandOutput& output);

int status_command(const std::string& model_dir, bool as_json, CommandOutput& output);

struct InspectOptions {
  std::string path;
  /// Each "data.KEY=VALUE".
  std::vector<std::string> overrides;
  /// The column that a proposed job is to predict.
  std::optional<std::string> target;
  /// "classification" or "regression"; empty to go by the target's values.
  std::string task;
};

int inspect_command(const InspectOptions& options, CommandOutput& output);

int stop_command(const std::string& model_dir, CommandOutput& output);

struct ChaosOptions {
  /// Each of the two runs gets a folder in `train.model_dir`.
  TrainOptions train;
  /// A command that trains in `train.model_dir`, in place of a job file.
  std::vector<std::string> script;
  FaultOptions fault_options;
  /// Above 1, the job runs as so many tasks, and faults hit their supervisors too.
  std::uint32_t hosts = 1;
  bool under_mpirun = false;
  bool as_json = false;
};

int chaos_command(const ChaosOptions& options, CommandOutput& output);

struct EvaluateOptions {
  std::string model_dir;
  /// Patterns, or "FEATURE=FILE" for each feature. None means the job's own evaluation data.
  std::vector<std::string> data;
  /// "final", "best" or "step-N".
  std::string weights = "final";
  bool as_json = false;
  /// As for `predict`.
  std::vector<std::string> overrides;
};

int evaluate_command(const EvaluateOptions& options, CommandOutput& output);

struct PredictOptions {
  std::string model_dir;
  /// As for `evaluate`.
  std::vector<std::string> data;
  std::string weights = "final";
  /// "jsonl", "csv" or "parquet".
  std::string format = "jsonl";
  /// Each "data.KEY=VALUE".
  std::vector<std::string> overrides;
  /// The only layers to predict; none for the model's own answers.
  std::vector<std::string> layers;
  /// Columns to copy to the predictions.
  std::vector<std::string> kept;
  /// The folder for a detector's images with their boxes; empty for none.
  std::string draw;
  double draw_score = 0.5;
  /// As in ForecastOptions.
  bool every_window = false;
  bool actual = false;
};

int predict_command(const PredictOptions& options, CommandOutput& output);

struct VectorsOptions {
  std::string model_dir;
  // These five are as for `predict`.
  std::vector<std::string> data;
  std::string weights = "final";
  std::string format = "jsonl";
  std::vector<std::string> overrides;
  std::vector<std::string> kept;
  /// The layer with the table, and its input as "FEATURE" or "FEATURE.KEY". Each may be empty if
  /// the other leaves no doubt.
  std::string layer;
  std::string feature;
  /// Where the values are, if not under the keys that training read: one for each part of a cross.
  std::vector<std::string> columns;
};

int vectors_command(const VectorsOptions& options, CommandOutput& output);

struct ServeOptions {
  /// Not given under SageMaker.
  std::optional<std::string> model_dir;
  /// "final", "best" or "step-N".
  std::string weights = "final";
  /// As for `predict`.
  std::vector<std::string> layers;
  std::optional<std::string> host;
  std::optional<std::uint16_t> port;
  std::optional<std::string> name;
  std::optional<std::uint32_t> threads;
  std::uint32_t max_connections = 256;
  std::uint32_t max_request_mb = 16;
  bool follow = false;
};

int serve_command(const ServeOptions& options);

}  // namespace holdfast
