#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command_output.h"

namespace holdfast {

struct ExportOptions {
  std::string model_dir;
  std::string format = "onnx";
  /// "final", "best" or "step-N".
  std::string weights = "final";
  /// As for `predict`.
  std::vector<std::string> layers;
  std::optional<std::string> output;
};

/// Behaves as those of commands.h do.
int export_command(const ExportOptions& options, CommandOutput& output);

}  // namespace holdfast
